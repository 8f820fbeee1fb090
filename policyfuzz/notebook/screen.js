// What the page must do by itself, because ipywidgets has no option for it and the kernel may be busy.
if (!window.policyfuzzScreens) {
  window.policyfuzzScreens = true;
  const listen = (type, handle) =>
    window.addEventListener(type, event => {
      const screen = event.target.closest?.(".pf-screen");
      if (screen) handle(screen, event);
    }, true);

  // Jupyter takes plain keys on a dropdown or a button for commands: D twice deletes the cell.
  listen("keydown", (screen, event) => {
    const forJupyter = event.ctrlKey || event.metaKey || event.key === "Escape" || (event.shiftKey && event.key === "Enter");
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !forJupyter);
  });

  // A control changes at once, but the kernel may hear of it late. `set_value` writes the value that the kernel
  // knows into a class, and the style sheet hides the outcome for as long as the two differ.
  const isAhead = control => {
    const mark = [...control.classList].find(name => name.startsWith("pf-is-"));
    const field = control.querySelector("input, select, textarea");
    if (!mark || !field) return false;
    const shown = field.type === "checkbox" ? (field.checked ? "on" : "off") : field.value;
    return shown.replace(/[\r\n]/g, "") !== decodeURIComponent(mark.slice("pf-is-".length)).replace(/[\r\n]/g, "");
  };
  const compare = screen => {
    clearTimeout(screen.pfTimer);
    const ahead = [...screen.querySelectorAll("[class*=pf-is-]")].some(isAhead);
    screen.toggleAttribute("data-pf-ahead", ahead);
    if (ahead && screen.isConnected) screen.pfTimer = setTimeout(compare, 30, screen);
  };
  listen("input", compare);
  listen("change", compare);

  // Pressing a button commits what was typed. The redraw must not move the button away before it is released.
  listen("pointerdown", (screen, event) => {
    if (!event.target.closest("button, .pf-switch")) return;
    const parts = [...screen.children], heights = parts.map(part => part.getBoundingClientRect().height);
    parts.forEach((part, index) => (part.style.minHeight = part.style.maxHeight = `${heights[index]}px`));
    const release = () => parts.forEach(part => (part.style.minHeight = part.style.maxHeight = ""));
    for (const type of ["pointerup", "pointercancel"]) window.addEventListener(type, release, {once: true});
  });
}
