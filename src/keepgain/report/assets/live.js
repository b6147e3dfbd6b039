// Follows a run. The page is edited in place, and only where it differs, so what the reader has scrolled, opened,
// chosen or selected stays as it is.
const READERS_OWN = ["open", "checked"];

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Text) return updateText(old, fresh.data);
  if (old.localName === "noscript") return old.replaceWith(fresh);
  if (old instanceof HTMLDetailsElement && !(folded(old) && folded(fresh))) [old, fresh].forEach(unfold);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (READERS_OWN.includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  updateChildren(old, fresh);
}

// Only the part between the common start and end is replaced, since a selection survives outside it.
function updateText(node, text) {
  const most = Math.min(node.length, text.length), was = node.data;
  let start = 0, end = 0;
  while (start < most && was[start] === text[start]) start++;
  while (end < most - start && was.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, was.length - start - end, text.slice(start, text.length - end));
}

// An element is known by its id, or else as the nth of its tag and class.
function keys(parent) {
  const seen = new Map();
  return new Map([...parent.children].map((child) => {
    const kind = child.id || `${child.localName} ${child.getAttribute("class")}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [child, `${seen.get(kind)} ${kind}`];
  }));
}

function updateChildren(old, fresh) {
  const wanted = keys(fresh), present = new Map([...keys(old)].map(([child, key]) => [key, child]));
  let next = old.firstChild;
  const removeUpTo = (end) => {
    while (next !== end) {
      const stale = next;
      next = stale.nextSibling;
      stale.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const match = child instanceof Text ? next instanceof Text && next : present.get(wanted.get(child));
    if (match && match.parentNode === old) {
      removeUpTo(match);
      next = match.nextSibling;
    } else {
      old.insertBefore(match || child, next);
    }
    if (match) update(match, child);
  }
  removeUpTo(null);
}

// What the reader is looking at: the first elements that begin in the window, and then those around them.
function landmarks() {
  const found = [];
  const search = (parent) => {
    for (const child of parent.children) {
      const box = child.getBoundingClientRect();
      if (!box.height || child.checkVisibility?.() === false || box.bottom <= 0 || child.localName === "nav") continue;
      if (box.top > innerHeight) break;
      if (box.top < 0 && !child.matches("svg, pre, .scroll, .text, #keeps")) search(child);
      found.push([child, box.top]);
      if (found.length > 20) break;
    }
  };
  if (scrollY > 0) search(document.querySelector("main"));
  return found;
}

function show(page) {
  const before = landmarks();
  document.title = page.title;
  update(document.querySelector("main"), page.querySelector("main"));
  const [landmark, top] = before.find(([each]) => each.getBoundingClientRect().height) ?? [];
  if (landmark) scrollBy(0, landmark.getBoundingClientRect().top - top);
}

async function follow() {
  let standing = "not updating";
  try {
    const headers = { "If-None-Match": document.querySelector("main").dataset.version };
    const response = await fetch(location.pathname, { headers }).catch(() => null);
    if (response?.status === 200) show(new DOMParser().parseFromString(await response.text(), "text/html"));
    if (response?.status < 400) standing = "live";
  } finally {
    updateText(document.getElementById("live").firstChild, standing);
    setTimeout(follow, 2000);
  }
}
setTimeout(follow, 2000);
