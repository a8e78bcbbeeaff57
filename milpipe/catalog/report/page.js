"use strict";

// Shows the option with this label in every choice of this name that has it.
function choose(name, label) {
  for (const choice of document.querySelectorAll(".choice")) {
    if (choice.dataset.name !== name) continue;
    const options = [...choice.querySelectorAll(":scope > .option")];
    const labels = options.map((option) => option.dataset.label);
    const alike = name === "Metric" ? [label, label.replace(/^instance /, "")] : [label]; // one search serves both levels
    const shown = alike.find((own) => labels.includes(own));
    if (shown === undefined) continue;
    for (const option of options) option.hidden = option.dataset.label !== shown;
    for (const tab of choice.querySelectorAll(":scope > .tabs button")) tab.setAttribute("aria-pressed", tab.value === shown);
    for (const select of choice.querySelectorAll(":scope > label select")) select.value = shown;
  }
}

function pick(control) {
  const origin = control.closest(".choice");
  const top = origin.getBoundingClientRect().top;
  choose(origin.dataset.name, control.value);
  scrollBy(0, origin.getBoundingClientRect().top - top); // sections above may have changed height
  const address = new URL(location);
  address.searchParams.set(origin.dataset.name, control.value); // so that a reload or a link keeps the choice
  history.replaceState(null, "", address);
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

function search(field) {
  const words = field.value.toLowerCase().split(/\s+/);
  const rows = [...field.closest("[data-file]").querySelector("tbody").rows];
  for (const row of rows) {
    const text = [...row.querySelectorAll(".name, .words")].map((cell) => cell.textContent.toLowerCase()).join(" ");
    row.hidden = !words.every((word) => text.includes(word));
  }
  field.nextElementSibling.value = field.value ? `${rows.filter((row) => !row.hidden).length} of ${rows.length}` : "";
}

function asCsv(block) {
  const quoted = (text) => {
    const isFormula = /^\s*[=+\-@]/.test(text) && !/^-[\d.]+(e[+-]?\d+)?( |$)/.test(text);
    return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
  };
  const rows = [...block.querySelectorAll("tr.columns"), ...block.querySelectorAll("tr:not(.columns, .title, [hidden])")];
  const cells = (row) => [...row.querySelectorAll("th:not(.axis), td")];
  return "\ufeff" + rows.map((row) => cells(row).map((cell) => quoted(cell.title || cell.textContent.trim())).join(",") + "\n").join("");
}

// In the page a legend is a list beside the chart, so it is drawn into the copy that is saved.
function asSvg(block) {
  const svg = block.querySelector("svg").cloneNode(true);
  let { width, height } = svg.viewBox.baseVal;
  for (const item of block.querySelectorAll(".legend li")) {
    const line = document.createElementNS(svg.namespaceURI, "text");
    height += 15;
    line.textContent = `━ ${item.textContent}`;
    line.style.cssText = `font: 11px sans-serif; fill: ${item.firstChild.style.background}`;
    line.setAttribute("transform", `translate(10 ${height - 5})`);
    svg.append(line);
    width = Math.max(width, 7 * line.textContent.length);
  }
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", `${width}pt`);
  svg.setAttribute("height", `${height}pt`);
  return new XMLSerializer().serializeToString(svg);
}

function save(button) {
  const block = button.closest("[data-file]");
  const text = { csv: asCsv, svg: asSvg, tex: () => button.dataset.text }[button.value](block);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text]));
  link.download = `${block.dataset.file}.${button.value}`;
  link.click();
}

addEventListener("click", ({ target }) => {
  if (target.matches(".tabs button")) pick(target);
  if (target.matches("thead button")) sort(target.parentNode);
  if (target.matches(".save button")) save(target);
});
addEventListener("change", ({ target }) => target.matches("select") && pick(target));
addEventListener("input", ({ target }) => target.matches("input") && search(target));
for (const [name, label] of new URLSearchParams(location.search)) choose(name, label);
