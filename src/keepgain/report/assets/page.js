"use strict";
// The page is whole without this script, which opens the experiment or case that a link names.
function reveal(hash) {
  const row = document.getElementById(hash.slice(1));
  if (!(row instanceof HTMLDetailsElement)) return null;
  if (!row.offsetParent) document.getElementById("only-all").checked = true;
  for (let each = row; each; each = each.parentElement.closest("details")) each.open = true;
  unfold(row);
  return row;
}
// The browser does the scrolling, after it has noted the place that Back returns to.
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (link) reveal(link.getAttribute("href"));
});
// A long list keeps each row's details in <noscript>, which the browser skips over until they are wanted.
function folded(row) {
  return row.querySelector(":scope > div > noscript");
}
function unfold(row) {
  const held = folded(row);
  if (held?.firstElementChild) held.replaceWith(...held.childNodes);
  else if (held) held.parentElement.innerHTML = held.textContent;
}
addEventListener("toggle", (event) => unfold(event.target), true);
reveal(location.hash)?.scrollIntoView();
