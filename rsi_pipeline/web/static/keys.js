// An element with data-key answers to that key. Enter sends the form.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const form = document.querySelector("form[data-keys]");
  const target = event.target;
  if (!form) return;
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
    if (target.matches("a, summary")) return;
    event.preventDefault();
    form.requestSubmit();
  } else if (target.matches("textarea")) {
    if (event.key === "Escape") target.blur();
  } else {
    const chosen = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
    if (!chosen) return;
    event.preventDefault();
    if (chosen.matches("input, textarea")) chosen.focus({ preventScroll: true });
    chosen.click();
  }
});
