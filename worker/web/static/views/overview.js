import { getRanged } from "../api.js";
import { breakdownCard, loadBreakdown } from "../breakdown.js";
import { caption, stepPicker, volumeChart } from "../charts.js";
import { h } from "../dom.js";
import { csvLink, saveButton } from "../exports.js";
import { entityCells, entityRow, mentionsTile, netTile, polarityTile, UNCERTAIN } from "../figures.js";
import { count, percent } from "../format.js";
import { icon } from "../icons.js";
import { isFiltered, linkWith, link, rangeOf, replace, scopeOf } from "../state.js";
import { whatIsNew } from "../themes.js";
import {
  card,
  colourOf,
  column,
  empty,
  name,
  notesOf,
  pageLink,
  swatch,
  table,
  tile,
  widen,
} from "../widgets.js";
import { alertStrip } from "./alerts.js";

const PAGE = 25;
const LEADERS = 5;
const TYPING_MS = 150;
let typing;

const listing = (state) => ({ ...scopeOf(state), q: state.q, sort: state.sort, order: state.order });

async function loadLeaders({ entities }, state) {
  const leaders = entities.slice(0, LEADERS).filter((each) => each.mentions.total);
  const query = { ...scopeOf(state), step: state.step, entity: leaders.map((each) => each.entity) };
  return { leaders, series: leaders.length > 0 && (await getRanged("series", query)) };
}

export default {
  ranged: true,
  filtered: true,
  title: () => "Overview",

  async load(state) {
    const [scope, address] = [scopeOf(state), location.hash];
    const isPlain = !(state.q || state.sort || state.order || state.offset);
    const listed = getRanged("overview", { ...listing(state), offset: state.offset, limit: PAGE });
    const [list, { leaders, series }, alerts, breakdown] = await Promise.all([
      listed,
      (isPlain ? listed : getRanged("overview", { ...scope, limit: LEADERS })).then((top) =>
        loadLeaders(top, state),
      ),
      getRanged("alerts", { ...rangeOf(state), limit: 1 }),
      loadBreakdown(state, {}),
    ]);
    const ever = list.matches ? list : await getRanged("overview", { range: "all", limit: 1 });
    const isNew = !ever.matches;
    const isUnchosen = isPlain && !(state.range || state.start || isFiltered(state)) && location.hash === address;
    if (isUnchosen && !isNew && !list.active) {
      replace(linkWith({ range: "all" })); // such as after a file of old posts
      return new Promise(() => {}); // that address's load takes over
    }
    return {
      range: list.range,
      notes: notesOf(list, series),
      list,
      leaders,
      series,
      alerts,
      breakdown,
      isNew,
    };
  },

  render({ list, leaders, series, alerts, breakdown, isNew }, state) {
    if (isNew) return h("div.card", null, noEntities());
    return [
      alerts.items.map(alertStrip),
      list.active > 0 && whatIsNew(state),
      !list.active && list.matches > 0 && !state.q && h("div.card", null, noMentions(state)),
      h(
        "div.tiles",
        { "data-key": "tiles" },
        mentionsTile(list),
        netTile(list),
        polarityTile(list.mentions, "negative"),
        tile("Entities", count(list.active), "mentioned in this range"),
      ),
      series &&
        h(
          "div.split.wide-first",
          { "data-key": "charts" },
          card(
            { title: "The most mentioned", about: caption(series), tools: stepPicker(series) },
            volumeChart(series),
          ),
          shareOfVoice(list, leaders),
        ),
      ranking(list, state),
      breakdown && breakdownCard(breakdown, state, "Posts"),
    ];
  },
};

const noMentions = (state) =>
  empty(isFiltered(state) ? "No mentions match" : "No mentions in this range", widen(state));

const noEntities = () =>
  empty(
    "No entity has been counted yet",
    h("a", { href: link("import") }, "Import a file"),
    ", or send posts with ",
    h("code", null, "absa send"),
    ". Each must name its entity, or one on the watchlist. Any others are under ",
    h("a", { href: link("posts", { range: "all" }) }, "Posts"),
    ".",
  );

function shareOfVoice({ mentions, active }, leaders) {
  const others = mentions.total - leaders.reduce((sum, each) => sum + each.mentions.total, 0);
  const parts = leaders.map(({ entity, share }, index) => ({
    label: h("a", { href: link("entity", { entity }) }, name(entity)),
    colour: colourOf(index),
    share,
  }));
  if (others) {
    parts.push({
      label: h("span", null, `${count(active - leaders.length)} more`),
      colour: "--neutral",
      share: (100 * others) / mentions.total,
    });
  }
  const largest = Math.max(...parts.map((part) => part.share));
  const row = ({ label, colour, share }) =>
    h(
      "li",
      null,
      swatch(colour),
      label,
      h("b", null, percent(share)),
      h("div.meter", { style: { "--colour": `var(${colour})`, "--size": `${(100 * share) / largest}%` } }),
    );
  const tools =
    leaders.length > 1 &&
    h("a.button", { href: link("compare", { entity: leaders.map((each) => each.entity) }) }, "Compare");
  return card(
    { title: "Share of voice", about: "Of all entities' mentions", tools },
    h("ul.shares", null, parts.map(row)),
  );
}

function ranking(list, state) {
  const offset = Number(state.offset ?? 0);
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && replace(linkWith({ q: target.value })), TYPING_MS);
  };
  const label = "Filter by name";
  const filter = h("input", {
    type: "search",
    value: state.q ?? "",
    placeholder: label,
    "aria-label": label,
    dir: "auto",
    oninput,
  });
  const file =
    list.entities.length === list.matches
      ? saveButton(
          "entities",
          list.range,
          list.entities.map((each) => entityRow(each, each.share)),
        )
      : csvLink("overview", listing(state));
  const tools = [h("div.field", null, icon("search"), filter), file];
  const frame = (...content) =>
    card({ title: "Entities", about: UNCERTAIN, tools, key: "ranking", isRevealed: true }, content);

  if (!list.entities.length) {
    const first = h("a", { href: linkWith({}) }, "Go to the first page");
    if (list.matches) return frame(empty("The list ends before this page", first));
    if (state.q) return frame(empty("No entity has that in its name", "Try a shorter part of it."));
    return frame(noMentions(state));
  }
  const headings = [
    column("#", "rank"),
    sortable("Entity", "name", state),
    sortable("Mentions", "volume", state, "number"),
    list.range.previous && sortable("Change", "volume_change", state, "number growth"),
    column("Share", "number roomy"),
    column("Positive · neutral · negative", "roomy"),
    sortable("Net", "net", state, "number"),
    list.range.previous && sortable("Net change", "net_change", state, "number"),
  ];
  const row = (each, index) => {
    const { entity } = each;
    return h(
      "tr",
      { "data-key": entity },
      h("td.rank", null, count(offset + index + 1)),
      h("th", { scope: "row" }, h("a", { href: link("entity", { entity }) }, name(entity))),
      entityCells(each, each.share),
    );
  };
  const end = offset + list.entities.length;
  const pages = h(
    "footer",
    null,
    h("span.quiet", null, `${count(offset + 1)}–${count(end)} of ${count(list.matches)}`),
    pageLink("Previous", offset > 0 && { offset: Math.max(offset - PAGE, 0) || null }),
    pageLink("Next", end < list.matches && { offset: end }),
  );
  return frame(table(headings, list.entities.map(row)), list.matches > PAGE && pages);
}

function sortable(label, sort, state, kind) {
  const order = (state.sort ?? "volume") === sort && (state.order ?? "desc");
  const next = order ? (order === "desc" ? "asc" : "desc") : sort === "name" ? "asc" : "desc";
  const direction = { asc: "ascending", desc: "descending" }[order];
  return h(
    "th",
    { scope: "col", class: kind, "aria-sort": direction },
    h("a", { href: linkWith({ sort, order: next }) }, label),
  );
}
