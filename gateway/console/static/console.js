// Copying, keys, and one post for each form. Every page works without this.

for (const button of document.querySelectorAll("button[data-copy]")) {
  const label = button.textContent;
  button.hidden = false;
  button.addEventListener("click", async () => {
    const source = document.getElementById(button.dataset.copy);
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = label), 1500);
    } else {
      // Plain HTTP has no clipboard, so the text is left selected.
      source.hidden = false;
      getSelection().selectAllChildren(source);
    }
  });
}

let posting = false;
addEventListener("pageshow", () => (posting = false));
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (posting) event.preventDefault();
  posting = true;
  setTimeout(() => (posting = false), 5000); // the person may have stopped the load
});

const keyed = (key) => document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
const isField = (element) => element.matches("input, textarea, select");

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.isComposing) return;
  const field = isField(event.target) && event.target;
  let target = field ? null : keyed(event.key);
  if (field && event.key === "Escape") field.blur();
  if (field && event.key === "Enter" && !event.shiftKey && "enter" in field.dataset) {
    event.preventDefault();
    field.blur();
    target = field.value.trim() && keyed(field.dataset.enter);
  }
  if (!target) return;
  event.preventDefault();
  if (isField(target)) target.focus();
  else target.click();
});
