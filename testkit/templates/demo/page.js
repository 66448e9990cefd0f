const live = document.getElementById("live");
const form = document.querySelector("form");
const box = form.querySelector("textarea");
const shown = new Map();

function decorate(entry) {
  for (const code of entry.querySelectorAll("code.language-diff")) {
    const lines = code.textContent.trimEnd().split("\n").map((text) => {
      const className = { "+": "added", "-": "removed", "!": "changed", "#": "gap" }[text[0]] ?? "same";
      return Object.assign(document.createElement("span"), { className, textContent: text });
    });
    code.replaceChildren(...lines);
  }
  for (const code of entry.querySelectorAll("pre > code:not([class])")) {
    if (!code.textContent.startsWith("/")) continue;
    const command = code.textContent.trim();
    const button = Object.assign(document.createElement("button"), { textContent: command });
    button.className = "command";
    button.onclick = () => {
      box.value = command;
      box.focus();
    };
    code.parentElement.replaceWith(button);
  }
  return entry;
}

// Only what changed is replaced, so that open folds stay open.
async function refresh() {
  const fresh = document.createElement("div");
  fresh.innerHTML = await (await fetch("/live")).text();
  for (const entry of Array.from(fresh.children)) {
    if (shown.get(entry.id) === entry.outerHTML) continue;
    shown.set(entry.id, entry.outerHTML);
    const old = document.getElementById(entry.id);
    if (old) old.replaceWith(decorate(entry));
    else live.lastElementChild.before(decorate(entry));
  }
}

form.onsubmit = async (event) => {
  event.preventDefault();
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const reply = await fetch("/", { method: "POST", body });
  document.getElementById("hint").textContent = reply.ok ? "" : await reply.text();
  if (reply.ok) box.value = "";
  await refresh();
};

refresh();
setInterval(refresh, 700);
