// Stacks the rows of a table that does not fit, so that no column is ever out of sight.

const phone = matchMedia("(width <= 760px)");
const SENTENCE_LETTERS = 60;

const wordsOf = (cell) => cell.textContent.trim().replace(/\s+/g, " ");
const columnCount = (row) => [...row.cells].reduce((sum, cell) => sum + cell.colSpan, 0);

function isCramped(table) {
  // More columns than these may fit a phone, but only with one word to a line.
  const hasSentences = [...table.querySelectorAll("td")].some((cell) => wordsOf(cell).length > SENTENCE_LETTERS);
  if (phone.matches && columnCount(table.rows[0]) > (hasSentences ? 2 : 3)) return true;
  return table.offsetWidth > table.parentElement.clientWidth + 1;
}

// The style sheet prints each cell's label above it. A heading may give a shorter one of its own.
function label(table) {
  const headings = [...(table.tHead?.rows[0].cells ?? [])];
  for (const row of table.querySelectorAll(":scope > :not(thead) > tr")) {
    // A row that begins with a link, or with a check box and a link, has that as its title.
    row.querySelector(":scope > td:is(:first-child, .tick + *):has(> a:first-child)")?.classList.add("lead");
    let column = 0;
    for (const cell of row.cells) {
      const heading = cell.colSpan === 1 && headings[column];
      const words = heading && (heading.dataset.label ?? wordsOf(heading));
      if (words) cell.dataset.label = words;
      cell.classList.toggle("blank", ["", "–"].includes(wordsOf(cell)) && !cell.querySelector("input, select, svg"));
      column += cell.colSpan;
    }
  }
}

function fit() {
  // Compare has a phone layout of its own, and uPlot draws its legend as a table.
  const tables = [...document.querySelectorAll("table:has(tr):not(.sides, .u-legend)")];
  for (const table of tables) table.classList.remove("stacked");
  for (const table of tables.filter(isCramped)) {
    label(table);
    table.classList.add("stacked");
  }
}

fit();
addEventListener("resize", fit);
// `toggle` is for a table in a dialog or in <details>, which has no width until it opens.
for (const event of ["htmx:afterSwap", "refreshed", "toggle"]) document.addEventListener(event, fit, true);
