// An item is what a search keeps or hides whole: a finding, a fix, a row of the matrix, or a row of another table.
const box = document.getElementById("search");
const all = (selector) => [...document.querySelectorAll(selector)];
const items = all("section .pf-item, section tbody tr, section p, section li").filter(
  (item) => !item.parentElement.closest(".pf-item"),
);
const holders = all("section, section details, section table, .pf-exposure").filter((each) => !each.closest(".pf-item"));
const folds = all("section details");
const openAtFirst = folds.map((fold) => fold.open);

function highlight(shown, words) {
  const ranges = [];
  for (const item of words.length ? shown : []) {
    const texts = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
    while (ranges.length < 2000 && texts.nextNode()) {
      const node = texts.currentNode;
      for (const word of words) {
        const start = node.data.toLowerCase().indexOf(word);
        const ends = { startContainer: node, startOffset: start, endContainer: node, endOffset: start + word.length };
        if (start >= 0) ranges.push(new StaticRange(ends));
      }
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

box.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = (element) => (word) => element.textContent.toLowerCase().includes(word);
  for (const item of items) item.hidden = !words.every(holds(item));
  const shown = items.filter((item) => !item.hidden);
  for (const each of holders) each.hidden = words.length > 0 && !shown.some((item) => each.contains(item));
  // A closed fold would hide the match.
  folds.forEach((fold, index) => (fold.open = words.length ? words.some(holds(fold)) : openAtFirst[index]));
  const matches = `${shown.length} match${shown.length === 1 ? "" : "es"}`;
  document.getElementById("matches").textContent = words.length ? matches : "";
  highlight(shown, words);
});
