import { get, post } from "../api.js";
import { h } from "../dom.js";
import { aspectCovers, aspectName, capital, count, sentence, valueName } from "../format.js";
import { badge, direction, intentPills, marked } from "../post.js";
import { linkWith, go } from "../state.js";
import { card, column, empty, name, notice, table } from "../widgets.js";

const EXAMPLES = [
  ["restaurants", "Great pasta, rude waiter."],
  ["laptops", "The screen is gorgeous, but the battery dies by lunch."],
  ["restaurants", "La comida estaba deliciosa, pero el servicio fue muy lento."],
  ["hotels", "الغرفة نظيفة وجميلة لكن الخدمة سيئة"],
];

export default {
  title: () => "Try it",
  isAnswer: true,
  about: "See what the model finds in a text. Nothing is stored or counted. The first visit loads the model.",

  async load({ text, domain }) {
    const { domains, max_text_length: limit } = await get("model");
    const chosen = domain ?? (domains.includes("general") ? "general" : domains[0]);
    const record = text && (await analyse(text, chosen, limit).catch((error) => ({ error })));
    return { domains, chosen, record };
  },

  render({ domains, chosen, record }, state) {
    const result = record?.error
      ? notice("The text was not analysed.", sentence(record.error.message))
      : record
        ? findings(record)
        : empty("Nothing analysed yet", "Type a sentence, or pick an example.");
    return h(
      "div.split",
      null,
      card({ title: "Your text" }, form(domains, chosen, state.text ?? "")),
      card(
        { title: "Its opinions", about: record?.model, key: "result", isRevealed: Boolean(record) },
        h("div", { "aria-live": "polite" }, result),
      ),
    );
  },
};

/** The limit is checked here too, since a far longer text would not reach the server's own check. */
async function analyse(text, domain, limit) {
  const { length } = [...text];
  if (length > limit)
    throw new Error(`It has ${count(length)} characters, and the limit is ${count(limit)}.`);
  return post("analyze", { text, domain });
}

function form(domains, chosen, text) {
  function onsubmit(event) {
    event.preventDefault();
    go(linkWith(Object.fromEntries(new FormData(event.target))));
  }
  function onkeydown(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  }
  const options = domains.map((value) => h("option", { value }, capital(value)));
  const onchange = ({ target }) => target.form.text.value && target.form.requestSubmit();
  const example = ([domain, text]) =>
    domains.includes(domain) && h("li", null, h("a", { href: linkWith({ text, domain }) }, name(text)));
  return h(
    "form.trial",
    { onsubmit },
    h("textarea", {
      name: "text",
      value: text,
      rows: 5,
      dir: direction(text),
      oninput: ({ target }) => (target.dir = direction(target.value)),
      required: true,
      "aria-label": "Text",
      onkeydown,
    }),
    h(
      "div.tools",
      null,
      h("label", null, "Domain ", h("select", { name: "domain", value: chosen, onchange }, options)),
      h("button.button.primary", null, "Analyse"),
    ),
    h("h3.quiet", null, "Examples"),
    h("ul", null, EXAMPLES.map(example)),
  );
}

function findings(record) {
  const { text, polarity, entities, opinions, unread, lang } = record;
  if (unread)
    return empty("The model cannot read this language", lang && `It looks like ${valueName("lang", lang)}.`);
  const quote = (span) => [...text].slice(...span).join("");
  const row = (opinion) =>
    h(
      "tr",
      null,
      h(
        "th",
        { scope: "row", title: aspectCovers(opinion.aspect) ?? opinion.aspect },
        aspectName(opinion.aspect),
        opinion.target && h("div.quiet", null, "“", name(quote(opinion.target)), "”"),
        opinion.entity && h("div.quiet", null, name(opinion.entity)),
      ),
      h("td", null, badge(opinion.polarity)),
      h("td.evidence.roomy", { dir: direction(text) }, quote(opinion.evidence)),
      h("td.number", null, `${count(100 * opinion.confidence)}%`),
    );
  const headings = [
    column("Aspect"),
    column("Polarity"),
    column("Evidence", "roomy"),
    column("Confidence", "number"),
  ];
  return [
    h("div.specimen", null, marked(record, opinions)),
    h(
      "div.pills",
      null,
      badge(polarity, `As a whole: ${polarity}`),
      entities.map((each) => badge(each.polarity, [name(each.name), `: ${each.polarity}`])),
      intentPills(record),
    ),
    opinions.length
      ? table(headings, opinions.map(row))
      : empty("No opinion found", "The text discusses no aspect of this domain."),
  ];
}
