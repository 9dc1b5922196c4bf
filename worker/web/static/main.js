// Shows the view that the URL names, and keeps it up to date.
//
// A view has title(state), load(state) and render(data, state). `ranged` gives it the range picker and live updates.

import { get } from "./api.js";
import { h, patch } from "./dom.js";
import { capital } from "./format.js";
import { showHeading, showStatus } from "./shell.js";
import { link, readState } from "./state.js";
import alerts from "./views/alerts.js";
import compare from "./views/compare.js";
import entity from "./views/entity.js";
import overview from "./views/overview.js";
import posts from "./views/posts.js";
import trial from "./views/try.js";
import { empty } from "./widgets.js";

const VIEWS = new Map(Object.entries({ overview, entity, compare, posts, alerts, try: trial }));
const MISSING = {
  title: () => "Not found",
  load: () => Promise.reject(new Error("This address names no view.")),
};
const POLL_MS = 2000;
const RELOAD_MS = 10_000; // the range moves on, and alerts come, even when no count changes

const root = document.getElementById("view");
const live = { status: null, failure: null, paused: false };
let shown = {}; // what is on the screen: {hash, viewKey, range, version, at}
let latestLoad = 0;

async function show() {
  const [state, hash, thisLoad] = [readState(), location.hash, ++latestLoad];
  const view = VIEWS.get(state.view) ?? MISSING;
  const viewKey = state.view === "compare" ? state.view : `${state.view} ${state.entity}`;
  const version = live.status?.version;
  if (hash !== shown.hash) {
    root.ariaBusy = "true";
    if (viewKey !== shown.viewKey) {
      patch(root, h("div.skeleton", { "aria-label": "Loading", role: "progressbar" }));
      if (shown.viewKey) document.getElementById("main").focus({ preventScroll: true });
      scrollTo(0, 0);
      shown = { viewKey };
    }
    showHeading(view, state, shown.range);
  }
  try {
    const data = await view.load(state);
    if (thisLoad !== latestLoad) return;
    patch(root, view.render(data, state));
    shown = { hash, viewKey, range: data.range, version, at: Date.now() };
  } catch (error) {
    if (thisLoad !== latestLoad) return;
    // Figures that were right a moment ago stay, under a notice. Those of another query do not.
    if (shown.hash === hash && !(error.status < 500)) {
      live.failure = error;
      return;
    }
    const back = h("a", { href: link("overview", { range: "7d" }) }, "Go to the overview");
    patch(
      root,
      h("div.card", { role: "alert" }, empty("This cannot be shown", capital(error.message), h("br"), back)),
    );
    shown = { viewKey };
  }
  showHeading(view, state, shown.range);
  root.ariaBusy = "false";
}

function togglePause() {
  live.paused = !live.paused;
  showStatus(live, togglePause);
}

async function poll() {
  if (!document.hidden && !live.paused) {
    try {
      [live.status, live.failure] = [await get("status"), null];
      const isOld = live.status.version !== shown.version || Date.now() - shown.at > RELOAD_MS;
      if (isOld && root.ariaBusy === "false" && VIEWS.get(readState().view)?.ranged) await show();
    } catch (error) {
      live.failure = error;
    }
    showStatus(live, togglePause);
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("hashchange", show);
showStatus(live, togglePause);
show();
poll();
