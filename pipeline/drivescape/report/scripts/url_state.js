// A page's filters are stored in the URL fragment, so that Back, reload and bookmarks restore them.
const getUrlState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

// Null and empty values are omitted.
function setUrlState(state) {
  location.hash = new URLSearchParams(
    Object.entries(state).filter(([, value]) => (value ?? "") !== ""),
  );
}

// Calls `listener` with the state now, and after each change.
function watchUrlState(listener) {
  addEventListener("hashchange", () => listener(getUrlState()));
  listener(getUrlState());
}

// Writes the value of the <select> element `id` to the state's `key` whenever it changes.
function bindSelectToUrl(id, key = id) {
  getElement(id).onchange = () => setUrlState({ ...getUrlState(), [key]: getElement(id).value });
}
