// Loaded before the page is drawn, so that a chosen theme never flashes.
(() => {
  const root = document.documentElement;
  if (localStorage.theme) root.dataset.theme = localStorage.theme;

  // The server shows times in this zone, until the person chooses one.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `time_zone=${zone}; path=/; max-age=31536000; samesite=lax${location.protocol === "https:" ? "; secure" : ""}`;

  document.addEventListener("click", ({ target }) => {
    if (target.closest("[data-theme-toggle]")) {
      const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
      const next = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
      root.dataset.theme = localStorage.theme = next;
      document.dispatchEvent(new Event("themechange"));
    }
    const opener = target.closest("[data-opens]");
    if (opener) document.getElementById(opener.dataset.opens).showModal();
    target.closest("[data-closes]")?.closest("dialog").close();
  });

  document.addEventListener("DOMContentLoaded", () => {
    import("./drafts.js");
    import("./refusals.js");
    if (document.querySelector("main[data-live]")) import("./live.js");
    // A secret is the answer to a POST, which a reload would otherwise send again.
    if (document.querySelector("[data-shown-once]")) history.replaceState(null, "", location.href);
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submit-on-change] select")) target.form.requestSubmit();
  });
})();
