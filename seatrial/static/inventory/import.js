// Shows how an upload is going, and withdraws a preview that no longer matches the form.
(() => {
  const form = document.getElementById("import");
  const say = (words) => (document.getElementById("import-status").textContent = words);

  let clock;
  const countSeconds = () => {
    const began = Date.now();
    clock ??= setInterval(() => say(`Reading… ${Math.round((Date.now() - began) / 1000)} s`), 1000);
    say("Reading…");
  };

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
    if (loaded < total) say(`Sending… ${Math.round((100 * loaded) / total)}%`);
    else if (total) countSeconds();
  });
  form.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
    clock = clearInterval(clock);
    const cause = xhr.status
      ? `The server refused the upload (${xhr.status}). Send fewer or smaller files, or reload the page.`
      : "The upload did not arrive. Check the connection, and choose the files again.";
    say(successful ? "" : cause);
  });
})();
