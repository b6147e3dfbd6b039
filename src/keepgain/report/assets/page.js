"use strict";
// The page is whole without this script. It opens the experiment that a link names, and follows a live run.
function reveal(hash) {
  const row = document.getElementById(hash.slice(1));
  if (!(row instanceof HTMLDetailsElement)) return;
  document.getElementById("only-all").checked = true;
  row.open = true;
  row.scrollIntoView();
}
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#e']");
  if (link) reveal(link.getAttribute("href"));
});
// A long run keeps each experiment's details in <noscript>, which the browser skips over until they are wanted.
function unfold(row) {
  const held = row.querySelector(":scope > div > noscript");
  if (held?.firstElementChild) held.replaceWith(...held.childNodes);
  else if (held) held.parentElement.innerHTML = held.textContent;
}
addEventListener("toggle", (event) => unfold(event.target), true);
reveal(location.hash);

async function follow() {
  const main = document.querySelector("main");
  if (!main.dataset.version) return;
  try {
    const response = await fetch(location.pathname, { headers: { "If-None-Match": main.dataset.version } });
    if (response.status === 200) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const old of main.querySelectorAll("details[open][id], input:checked")) {
        page.getElementById(old.id)?.setAttribute(old.open ? "open" : "checked", "");
      }
      document.title = page.title;
      page.querySelectorAll("details[open]").forEach(unfold);
      main.replaceWith(page.querySelector("main"));
    }
    document.getElementById("live").textContent = response.status < 400 ? "live" : "not updating";
  } catch {
    document.getElementById("live").textContent = "not updating";
  }
  setTimeout(follow, 2000);
}
setTimeout(follow, 2000);
