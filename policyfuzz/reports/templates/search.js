const box = document.getElementById("search");
const witnesses = [...document.querySelectorAll(".pf-witness")];
const openAtFirst = witnesses.map((witness) => witness.open);
box?.addEventListener("input", () => {
  const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
  witnesses.forEach((witness, index) => {
    const text = witness.textContent.toLowerCase();
    witness.hidden = !words.every((word) => text.includes(word));
    witness.open = words.length ? !witness.hidden : openAtFirst[index];
  });
  const shown = witnesses.filter((witness) => !witness.hidden).length;
  document.getElementById("matches").textContent = words.length ? `${shown} of ${witnesses.length} witnesses` : "";
});
