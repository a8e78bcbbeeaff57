"use strict";

function choose(origin, label) {
  const top = origin.getBoundingClientRect().top;
  for (const choice of document.querySelectorAll(".choice")) {
    const options = [...choice.querySelectorAll(":scope > .option")];
    if (choice.dataset.name !== origin.dataset.name || !options.some((option) => option.dataset.label === label)) continue;
    for (const option of options) option.hidden = option.dataset.label !== label;
    for (const tab of choice.querySelectorAll(".tabs button")) tab.setAttribute("aria-pressed", tab.value === label);
    for (const select of choice.querySelectorAll("select")) select.value = label;
  }
  scrollBy(0, origin.getBoundingClientRect().top - top); // sections above may have changed height
}

function sort(heading) {
  const body = heading.closest("table").tBodies[0];
  const isName = heading.classList.contains("name");
  const before = heading.getAttribute("aria-sort");
  const rising = before ? before === "descending" : isName;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const rows = [...body.rows].sort((...pair) => {
    const [one, other] = pair.map((row) => row.cells[heading.cellIndex]);
    const sign = rising ? 1 : -1;
    if (isName) return sign * one.textContent.localeCompare(other.textContent, "en", { numeric: true });
    const [a, b] = [one, other].map((cell) => parseFloat(cell.dataset.number));
    return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * (a - b); // gaps stay last
  });
  body.append(...rows);
}

addEventListener("click", ({ target }) => {
  if (target.matches(".tabs button")) choose(target.closest(".choice"), target.value);
  if (target.matches("thead button")) sort(target.parentNode);
});
addEventListener("change", ({ target }) => choose(target.closest(".choice"), target.value));
