// Shows how an upload is going, and withdraws a preview that no longer matches the form.
import { countSeconds } from "../core/stopwatch.js";

const form = document.getElementById("import"), status = document.getElementById("import-status");
const say = (words) => (status.textContent = words);
let stopCounting;

// One input takes either files or a folder, depending on which button opened it.
// The form for spreadsheets has no button for a folder.
document.getElementById("import-folder")?.addEventListener("click", () => {
  const input = form.elements.file;
  input.webkitdirectory = true;
  input.click();
});
form.elements.file.addEventListener("click", ({ isTrusted, target }) => {
  if (isTrusted) target.webkitdirectory = false;
});

form.addEventListener("input", () => document.getElementById("outcome").replaceChildren());
form.addEventListener("htmx:beforeRequest", () => say("Sending…"));
form.addEventListener("htmx:xhr:progress", ({ detail: { loaded, total } }) => {
  if (loaded < total) return say(`Sending… ${Math.round((100 * loaded) / total)}%`);
  if (!total || stopCounting) return;
  say("Reading…");
  stopCounting = countSeconds(status, "Reading");
});
form.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  stopCounting?.();
  stopCounting = undefined;
  const cause = xhr.status
    ? `The server refused the upload (${xhr.status}). Send fewer or smaller files, or reload the page.`
    : "The upload did not arrive. Check the connection, and choose the files again.";
  say(successful ? "" : cause);
});
