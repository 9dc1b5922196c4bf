// All of the page's state is in the URL: #/VIEW?PARAMETERS.

export function toQuery(parameters) {
  const query = new URLSearchParams();
  for (const [name, values] of Object.entries(parameters)) {
    for (const value of [values].flat()) if (value || value === 0) query.append(name, value);
  }
  return query.size ? `?${query}` : "";
}

/** `entities` lists every `entity` in the URL. */
export function readState() {
  const [, view, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  const query = new URLSearchParams(search);
  return {
    ...Object.fromEntries(query),
    view: view || "overview",
    entities: [...new Set(query.getAll("entity"))],
  };
}

export function rangeOf({ range, start, end }) {
  return start ? { start, end } : { range: range ?? "7d" };
}

/** A link to a view, over the same range unless the parameters give one. */
export function link(view, parameters = {}) {
  const range = rangeOf(parameters.range || parameters.start ? parameters : readState());
  return `#/${view}${toQuery({ ...parameters, ...range })}`;
}

/** A link to this view with some parameters changed, back on its first page. */
export function linkWith(changes) {
  const { view, entities, offset, cursor, ...rest } = readState();
  return `#/${view}${toQuery({ ...rest, entity: entities, ...changes })}`;
}

export const go = (href) => location.assign(href);

/** For typing, where each key should not be a step of the Back button. */
export const replace = (href) => location.replace(href);
