"""The methods of Zhou's talk that are not SVMs of the thesis."""
