// Keeps the overview of a plan up to date, and takes a page away once its reader may no longer see
// it. Everything else on the pages works without a script.
"use strict";

// The server gives up on a page a little sooner, and says so.
const PATIENCE_MS = 10000;

const byId = (id) => document.getElementById(id);

// It ends early when the tab comes back into view.
function pause(seconds) {
  return new Promise((wake) => {
    setTimeout(wake, seconds * 1000);
    document.onvisibilitychange = wake;
  });
}

// What makes a focused element the same one after an update.
const identity = (element) => element.id || element.getAttribute("href");

function show(fresh) {
  const old = byId("overview");
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  const scrolled = [...old.querySelectorAll(".scroll")].map((it) => [it.id, it.scrollLeft, it.scrollTop]);
  const opened = [...old.querySelectorAll("details[open]")].map((it) => it.id);
  old.replaceWith(fresh);
  for (const id of opened) byId(id)?.setAttribute("open", "");
  for (const [id, left, top] of scrolled) byId(id)?.scrollTo(left, top);
  const candidates = focused ? [...fresh.querySelectorAll("[id], [href]")] : [];
  candidates.find((it) => identity(it) === focused)?.focus({ preventScroll: true });
  byId("outdated").hidden = fresh.dataset.edition === byId("changes").dataset.edition;

  const headline = fresh.querySelector("h1").textContent;
  if (byId("announcement").textContent !== headline) byId("announcement").textContent = headline;
}

// Returns the server's status and its page. The status is 0 where no whole answer came in time.
async function ask(seen) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const answer = await fetch(`${location.pathname}/live?seen=${seen}`, { signal });
    return [answer.status, new DOMParser().parseFromString(await answer.text(), "text/html")];
  } catch {
    return [0, null];
  }
}

async function follow() {
  for (;;) {
    const { revision = "", applying } = byId("overview")?.dataset ?? {};
    await pause(applying === "true" ? 1 : 3);
    if (document.hidden) continue;
    const [status, page] = await ask(revision);
    // The session or the access has ended. Any other failure may pass.
    if (status < 500 && page?.getElementById("trouble")) {
      document.title = page.title;
      document.body.replaceWith(page.body);
      return;
    }
    const fresh = page?.getElementById("overview");
    if (fresh) show(fresh);
    const isLive = Boolean(fresh) || status === 204;
    document.body.classList.toggle("offline", !isLive);
    byId("offline")?.toggleAttribute("hidden", isLive);
  }
}

// Back can bring a page out of the browser's memory, with no word to the server.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  document.body.hidden = true;
  location.reload();
});

follow();
