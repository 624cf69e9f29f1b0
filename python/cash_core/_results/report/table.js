// Sorts, searches and exports the table of arms. Cells are only ever set as text.
const [columns, rows] = JSON.parse(document.getElementById("data").textContent);
const search = document.getElementById("search");
const MOST_DRAWN = 500;

function matching() {
  const words = search.value.toLowerCase().split(/\s+/);
  return rows.filter((row) => words.every((word) => row.join(" ").toLowerCase().includes(word)));
}

function draw() {
  const found = matching();
  const body = document.querySelector("#scroll tbody");
  body.replaceChildren();
  for (const row of found.slice(0, MOST_DRAWN)) {
    const line = body.insertRow();
    for (const cell of row) line.insertCell().textContent = cell;
  }
  document.getElementById("count").textContent =
    `${found.length} row(s)` + (found.length > MOST_DRAWN ? `; the first ${MOST_DRAWN} are shown` : "");
}

function sortBy(heading, at) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const collator = new Intl.Collator(undefined, { numeric: true });
  const order = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
  // Empty cells go last, either way.
  rows.sort((a, b) => (a[at] === null) - (b[at] === null) || sign * order(a[at], b[at]));
  draw();
}

// A spreadsheet runs text that starts like a formula.
function csvCell(cell) {
  if (typeof cell !== "string") return cell ?? "";
  return `"${cell.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

columns.forEach((name, at) => {
  const heading = document.querySelector("#scroll thead tr").appendChild(document.createElement("th"));
  heading.appendChild(document.createElement("button")).textContent = name;
  heading.onclick = () => sortBy(heading, at);
});
search.oninput = draw;
document.getElementById("export").onclick = () => {
  const text = [columns, ...matching()].map((row) => row.map(csvCell).join(",")).join("\r\n");
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = "arms.csv";
  link.click();
};
draw();
