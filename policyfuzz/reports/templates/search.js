const box = document.getElementById("search");
const witnesses = [...document.querySelectorAll(".pf-witness")];
const folds = [...document.querySelectorAll(".pf-witness, .pf-witness details")];
const openAtFirst = folds.map((fold) => fold.open);
box?.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  const holds = (element) => (word) => element.textContent.toLowerCase().includes(word);
  for (const witness of witnesses) witness.hidden = !words.every(holds(witness));
  // The steps of a long witness are in a fold of their own, which would hide the match.
  folds.forEach((fold, index) => (fold.open = words.length ? words.some(holds(fold)) : openAtFirst[index]));
  const shown = witnesses.filter((witness) => !witness.hidden).length;
  const total = `${witnesses.length} witness${witnesses.length === 1 ? "" : "es"}`;
  document.getElementById("matches").textContent = words.length ? `${shown} of ${total}` : "";
});
