import { getRanged } from "../api.js";
import { caption, polarityChart } from "../charts.js";
import { h } from "../dom.js";
import { aspectName, attributeName, capital, count, plural, POLARITIES } from "../format.js";
import { postItem } from "../post.js";
import { linkWith, go, link, rangeOf } from "../state.js";
import { card, choices, csvLink, empty, name, pageLink } from "../widgets.js";

const filterOf = ({ entity, aspect, polarity }) => ({ entity, aspect, polarity });

export default {
  ranged: true,
  title: ({ aspect, polarity }) =>
    `${polarity ? `${capital(polarity)} posts` : "Posts"}${aspect ? `: ${aspectName(aspect)}` : ""}`,
  above: ({ entity }) => entity && h("a.above", { href: link("entity", { entity }) }, "‹ ", name(entity)),

  async load(state) {
    const query = { ...rangeOf(state), entity: state.entity };
    const [summary, series, posts] = await Promise.all([
      getRanged("summary", query),
      getRanged("series", { ...query, aspect: state.aspect }),
      getRanged("posts", { ...query, ...filterOf(state), cursor: state.cursor }),
    ]);
    return { range: summary.range, summary, series, posts };
  },

  render({ summary, series, posts }, state) {
    const filter = filterOf(state);
    const aspect = summary.aspects
      .flatMap((group) => [group, ...group.parts])
      .find((each) => each.aspect === state.aspect);
    const counted = state.aspect ? aspect?.opinions : summary.mentions;
    const sum = (field) => counted?.[field] ?? 0;
    const polarities = {
      "": `All ${count(sum("total"))}`,
      ...Object.fromEntries(
        POLARITIES.map((polarity) => [polarity, `${capital(polarity)} ${count(sum(polarity))}`]),
      ),
    };
    const pages = h(
      "footer",
      null,
      pageLink("Newest", state.cursor && {}),
      pageLink("Older", posts.next && { cursor: posts.next }),
    );
    const about = posts.enabled && `Newest first. ${kept(posts)}`;
    const tools = posts.enabled && csvLink("posts", { ...rangeOf(state), ...filter });
    return [
      h(
        "div.chosen",
        { "data-key": "filters" },
        aspectPicker(summary, state.aspect),
        choices("Polarity", "polarity", polarities, state.polarity ?? ""),
      ),
      h(
        "div.split.wide-first.reading",
        { "data-key": "posts" },
        card(
          { title: "Posts", about, tools, key: "posts" },
          posts.items.length ? posts.items.map((post) => postItem(post, filter)) : noPosts(posts),
          (state.cursor || posts.next) && pages,
        ),
        card(
          { title: state.aspect ? "Opinions" : "Mentions", about: caption(series) },
          polarityChart(series, filter),
        ),
      ),
    ];
  },
};

const kept = (posts) =>
  `Text is kept for ${plural(posts.max_days, "day")}, and ${count(posts.max_posts)} posts in all.`;

export function noPosts(posts) {
  if (posts.enabled)
    return empty("No posts to show", `None match, or they are counted and no longer kept. ${kept(posts)}`);
  return empty(
    "Posts are not kept",
    "The post store is switched off: ",
    h("code", null, "store.max_posts"),
    " is 0.",
  );
}

function aspectPicker({ aspects }, chosen = "") {
  const labels = new Map([["", "All mentions"]]);
  for (const { aspect, parts } of aspects) {
    labels.set(aspect, aspectName(aspect));
    for (const part of parts.length > 1 ? parts : []) {
      if (part.aspect !== aspect)
        labels.set(part.aspect, `${aspectName(aspect)} · ${attributeName(part.aspect)}`);
    }
  }
  if (!labels.has(chosen)) labels.set(chosen, aspectName(chosen));
  const options = [...labels].map(([value, label]) => h("option", { value, "data-key": value }, label));
  return h(
    "select",
    { "aria-label": "Aspect", value: chosen, onchange: ({ target }) => go(linkWith({ aspect: target.value })) },
    options,
  );
}
