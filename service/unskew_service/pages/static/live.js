// The link that `unskew demo` prints signs in by itself. A fragment never reaches a server's log.
function takeSessionFromLink() {
  if (!location.hash.startsWith("#session=")) return;
  const session = location.hash.slice("#session=".length);
  // Also for someone who is signed in already, so that Back never finds the session.
  history.replaceState(null, "", location.pathname);
  const signIn = document.querySelector("form.sign-in");
  if (!signIn) return;
  signIn.elements.key.value = session;
  signIn.submit();
}
takeSessionFromLink();
addEventListener("hashchange", takeSessionFromLink);

// A page that the browser kept in memory may be from before a sign-out.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// While a page shows unfinished work, swap in the server's newest rendering of it.
async function refresh() {
  const shown = document.querySelector("main");
  if (!shown.querySelector("[data-live]")) return;
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main");
    if (response.status < 500 && fresh.innerHTML !== shown.innerHTML) shown.replaceWith(fresh);
  } finally {
    setTimeout(refresh, 700);
  }
}
setTimeout(refresh, 300);
