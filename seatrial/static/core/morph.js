// Makes the page match a fresh copy, and touches only what differs. So the focus, a selection and
// scroll positions stay where they are.
//
// It leaves alone what the person has typed or opened, and any element with data-kept, which a
// script fills.
import { Idiomorph } from "../vendor/idiomorph/idiomorph.esm.js";

const heading = (element) => element.querySelector("h2, summary, legend")?.textContent;

// What tells each kind of element from the others, outermost first.
const IDENTITIES = {
  section: heading,
  details: heading,
  form: (form) => form.getAttribute("action"),
  "a[href]": (link) => link.getAttribute("href"),
  button: (button) => button.dataset.opens ?? button.textContent,
  "input, select, textarea": (field) => field.name,
  "[tabindex]": (element) => element.className,
};

/**
 * Gives an ID to whatever holds the focus or some state. Idiomorph would else match by position,
 * and could turn the Pause under a person's finger into Cancel.
 */
export function identify(root) {
  const counts = new Map();
  for (const [selector, identity] of Object.entries(IDENTITIES)) {
    for (const element of root.querySelectorAll(`:is(${selector}):not([id], [data-kept] *)`)) {
      const scope = element.parentElement.closest("form, dialog")?.getAttribute("id");
      const name = [scope, element.localName, identity(element)].join("/").replace(/\s+/g, "_");
      counts.set(name, (counts.get(name) ?? 0) + 1);
      element.setAttribute("id", `${name}/${counts.get(name)}`);
    }
  }
}

export function morph(old, fresh) {
  const focused = document.activeElement, dialog = old.querySelector("dialog[open]");
  identify(fresh);
  if (dialog) makeRoomFor(dialog, fresh);
  Idiomorph.morph(old, fresh, {
    restoreFocus: false,
    callbacks: {
      beforeNodeMorphed: (node, next) => node !== dialog && mayMorph(node, next),
      beforeAttributeUpdated: (name, element) => !isThePersons(name, element),
    },
  });
  // An element that had to move loses both, in a browser without `moveBefore`.
  if (dialog && !dialog.matches(":modal")) {
    dialog.removeAttribute("open");
    dialog.showModal();
  }
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// An open dialog goes on asking what it asked, even once the page would ask something else or
// nothing. If its answer comes too late, the server says so.
function makeRoomFor(dialog, fresh) {
  const place = fresh.querySelector(`#${CSS.escape(dialog.id)}`);
  if (place) place.replaceChildren();
  else fresh.append(dialog.cloneNode());
}

function mayMorph(node, next) {
  if (!(node instanceof Element)) return true;
  // A chart draws its own content, and draws again when its figures change.
  if (node.dataset.chart) {
    if (node.dataset.chart !== next.dataset.chart) node.dataset.chart = next.dataset.chart;
    return false;
  }
  return !node.hasAttribute("data-kept");
}

function isThePersons(attribute, element) {
  if (attribute === "open") return true;
  const isField = element.matches('input:not([type="hidden"]), textarea, option');
  return isField && ["value", "checked", "selected"].includes(attribute);
}
