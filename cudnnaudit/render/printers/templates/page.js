// Tables sort, filter and open. Each row is a tbody, so that its details move with it.
document.body.classList.add("scripted");

for (const section of document.querySelectorAll("section.table")) {
  const table = section.querySelector("table");
  const rows = [...table.tBodies];
  const headings = [...table.tHead.rows[0].cells];

  headings.forEach((heading, column) => heading.querySelector("button")?.addEventListener("click", () => {
    const isNumber = heading.classList.contains("number");
    const order = heading.getAttribute("aria-sort");
    const sign = (order ? order === "ascending" : isNumber) ? -1 : 1;
    const cell = row => row.rows[0].cells[column];
    const compare = isNumber
      ? (a, b) => cell(a).dataset.number - cell(b).dataset.number
      : (a, b) => cell(a).textContent.localeCompare(cell(b).textContent, "en", {numeric: true});
    headings.forEach(other => other.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    table.append(...rows.sort((a, b) => sign * compare(a, b)));
  }));

  // A word is looked for in the row, its findings and its kernels; not in its log record, which holds every word.
  const plain = text => text.toLowerCase().replaceAll("×", "x");
  const searched = row => [...row.rows[0].cells, ...row.querySelectorAll("pre")]
    .filter(part => !["Verdict", "Log record"].includes(part.previousElementSibling?.textContent))
    .map(part => plain(part.textContent)).join(" ");
  section.querySelector("input")?.addEventListener("input", event => {
    const words = plain(event.target.value).split(/\s+/).filter(Boolean);
    for (const row of rows) row.hidden = !words.every(word => searched(row).includes(word));
    section.querySelector("output").value = words.length ? `${rows.filter(row => !row.hidden).length} of ${rows.length}` : "";
  });

  for (const row of rows) {
    const button = row.querySelector(".open");
    if (button) row.rows[0].addEventListener("click", () => button.setAttribute("aria-expanded", row.classList.toggle("opened")));
  }
}
