// Ticks every row of a list at once, and counts those that are ticked.
(() => {
  const label = document.querySelector("[data-ticked]");
  const none = label.textContent;

  document.addEventListener("change", ({ target }) => {
    const all = document.querySelector("[data-tick-all]");
    const boxes = [...document.querySelectorAll("input[form=selection]")];
    if (target === all) for (const box of boxes) box.checked = all.checked;
    else if (!boxes.includes(target)) return;
    const ticked = boxes.filter((box) => box.checked);
    const nodes = new Set(ticked.map((box) => box.value)).size;
    all.checked = ticked.length === boxes.length;
    all.indeterminate = ticked.length > 0 && !all.checked;
    label.textContent = nodes ? `${nodes} ${nodes === 1 ? "node" : "nodes"} ticked:` : none;
  });
})();
