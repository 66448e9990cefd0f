// Keeps the overview of a plan up to date. Everything else on the page works without a script.
"use strict";

const byId = (id) => document.getElementById(id);
const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("overview");
  const focused = document.activeElement.id;
  const scrolled = byId("events")?.scrollTop ?? 0;
  byId("overview").replaceWith(fresh);
  byId(focused)?.focus({ preventScroll: true });
  byId("events")?.scrollTo(0, scrolled);
  byId("outdated").hidden = fresh.dataset.digest === byId("changes").dataset.digest;

  const headline = fresh.querySelector("h1").textContent;
  if (byId("announcement").textContent !== headline) byId("announcement").textContent = headline;
}

async function follow() {
  for (;;) {
    const { revision, applying } = byId("overview").dataset;
    await sleep(applying === "true" ? 1 : 3);
    if (document.hidden) continue;
    const answer = await fetch(`${location.pathname}/live?seen=${revision}`).catch(() => null);
    byId("offline").hidden = Boolean(answer?.ok);
    if (answer?.status === 200) await answer.text().then(show, () => {});
    // The session or the access has ended. A server that is away may come back.
    if (answer?.status >= 400 && answer.status < 500) return;
  }
}

follow();
