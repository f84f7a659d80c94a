// Runs inside each page. `loadAxe` is defined ahead of it, by inspector.py.

// A live page does not refresh while it is hidden, and so holds still while it is measured.
Object.defineProperty(document, "hidden", { value: true });

window.checks = (() => {
  const SLACK_PX = 1.5;
  // Their insides are drawn, or scrolled by the browser itself.
  const OPAQUE = "svg, canvas, img, input, select, textarea, progress, .uplot";
  // A drawing of the fabric cannot be folded to fit a phone.
  const MAY_SCROLL = ".scroll:has(> svg)";

  const nameOf = (element) => [element.localName, ...element.classList].join(".");
  const describe = (node) => {
    const element = node.nodeType === Node.TEXT_NODE ? node.parentElement : node;
    return `“${node.textContent.trim().replace(/\s+/g, " ").slice(0, 40)}” in ${nameOf(element)}`;
  };

  function rangeOver(text, start = 0, end = text.length) {
    const range = new Range();
    range.setStart(text, start);
    range.setEnd(text, end);
    return range;
  }

  // Every piece of text and every control must lie inside each box around it. That finds a page
  // that is too wide, a table that is cut off, an ellipsis, and headings that print over each other.
  function* outOfBounds(node, boxes) {
    const isText = node.nodeType === Node.TEXT_NODE;
    const style = node.nodeType === Node.ELEMENT_NODE && getComputedStyle(node);
    if (isText ? !node.data.trim() : !style || style.display === "none") return;
    const rect = (isText ? rangeOver(node) : node).getBoundingClientRect();
    // It is placed on purpose, perhaps out of sight. What it holds must still fit it.
    if (["absolute", "fixed"].includes(style.position)) boxes = [];
    if (isText || node.matches(OPAQUE)) {
      // In preformatted text, the spaces at the end of a line hang over the edge.
      if (getComputedStyle(node.parentElement).whiteSpace === "pre-wrap") return;
      const box = rect.width && boxes.findLast((each) =>
        rect.left < each.rect.left - SLACK_PX || rect.right > each.rect.right + SLACK_PX ||
        (each.clips && rect.bottom > each.rect.bottom + SLACK_PX));
      if (box) yield `overflow: ${describe(node)} does not fit ${nameOf(box.element)}`;
    } else if (!(innerWidth < 1280 && node.matches(MAY_SCROLL))) {
      // Below a box that scrolls up and down, nothing is lost by being further down.
      if (style.overflowY === "auto") boxes = boxes.map((each) => ({ ...each, clips: false }));
      const isBox = !["inline", "contents"].includes(style.display) && rect.width > 1;
      const own = { element: node, rect, clips: ["hidden", "clip"].includes(style.overflowY) };
      for (const child of node.childNodes) yield* outOfBounds(child, isBox ? [...boxes, own] : boxes);
    }
  }

  // A host list or a version, which is set in the monospaced font, may break only after a comma.
  function* brokenNumbers(root) {
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    for (let text; (text = texts.nextNode()); ) {
      if (!text.parentElement.closest(".mono, .unbroken")) continue;
      for (const { 0: word, index } of text.data.matchAll(/[^\s,]*\d[^\s,]*/g)) {
        const lines = rangeOver(text, index, index + word.length).getClientRects();
        // A GPU's UUID is longer than a phone's line.
        if (lines.length > 1 && word.length < 25) yield `broken number: ${word} of ${describe(text)}`;
      }
    }
  }

  function layout(root) {
    const found = [...outOfBounds(root, []), ...brokenNumbers(root)];
    const { scrollWidth, clientWidth } = document.documentElement;
    if (scrollWidth > clientWidth) found.push(`overflow: the page is ${scrollWidth} px wide`);
    // An imported report has as many columns as its tool printed.
    if (innerWidth >= 1280)
      for (const table of root.querySelectorAll("table.stacked:not(.tool-output)"))
        found.push(`overflow: ${describe(table)} is too wide, and has been stacked`);
    return found;
  }

  // An element's shape is its markup and that of all around it, less the data. Axe judges each
  // shape once, which is what makes hundreds of pages affordable.
  function shapeOf(element, outer) {
    const worded = [...element.childNodes].some((each) => each.data?.trim());
    const text = [outer, nameOf(element), element.getAttributeNames(), element.getAttribute("name"), worded];
    return [...text.join()].reduce((hash, letter) => (Math.imul(hash, 31) + letter.charCodeAt()) | 0, 0);
  }

  // Adds the shapes under `element` to `judged`. Returns the largest parts that have no new shape.
  function partsJudged(element, outer, judged) {
    if (element.matches("dialog:not([open])")) return [];
    const shape = shapeOf(element, outer), isNew = !judged.has(shape);
    judged.add(shape);
    const children = [...element.children];
    const parts = children.flatMap((child) => partsJudged(child, shape, judged));
    return isNew || !children.every((child) => parts.includes(child) || child.matches("dialog")) ? parts : [element];
  }

  async function accessibility(root, judged, rules) {
    const exclude = partsJudged(root, 0, judged);
    if (exclude[0] === root) return [];
    if (!window.axe) loadAxe();
    const { violations } = await axe.run(
      { include: [root], exclude: exclude.filter((each) => each.checkVisibility()) },
      { resultTypes: ["violations"], preload: false, selectors: false, elementRef: true, ...(rules && { runOnly: rules }) },
    );
    return violations.flatMap(({ id, nodes }) => nodes
      .filter(({ impact }) => ["serious", "critical"].includes(impact))
      .map(({ element, failureSummary }) => `${id}: ${describe(element)}. ${failureSummary.split("\n")[1].trim()}`));
  }

  const frame = () => new Promise(requestAnimationFrame);

  /** Returns what is wrong with the page and its dialogs, and the shapes that axe has now judged. */
  return async (shapes, rules) => {
    const judged = new Set(shapes.split(",").map(Number)), found = [];
    const closed = [...document.querySelectorAll("details:not([open])")];
    for (const each of closed) each.open = true;
    // Charts and tables follow a resize in the next frame.
    await frame().then(frame);
    found.push(...layout(document.body), ...(await accessibility(document.documentElement, judged, rules)));
    for (const each of closed) each.open = false;
    for (const dialog of document.querySelectorAll("dialog")) {
      const shape = shapeOf(dialog, dialog.textContent.replace(/\d/g, ""));
      if (judged.has(shape) || !dialog.isConnected) continue;
      judged.add(shape);
      dialog.showModal();
      await frame().then(frame);
      found.push(...layout(dialog), ...(await accessibility(dialog, judged, rules)));
      dialog.close();
    }
    return [found, [...judged].join()];
  };
})();
