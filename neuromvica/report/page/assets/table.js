"use strict";

// A heading sorts its table, by each cell's data-value or else its text. Unknowns go last.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    const compare = (...rows) => {
      const [a, b] = rows.map((row) => row.cells[heading.cellIndex]);
      const [x, y] = [a, b].map((cell) => Number(cell.dataset.value ?? 0));
      const [s, t] = [a, b].map((cell) => cell.textContent.trim());
      const unknown = isNaN(x) - isNaN(y) || !s - !t;
      return unknown || sign * (x - y || s.localeCompare(t, "en", { numeric: true }));
    };
    body.append(...[...body.rows].sort(compare));
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
  });
}
