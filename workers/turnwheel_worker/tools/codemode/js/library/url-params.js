// URLSearchParams, as in the WHATWG URL standard.
({ library }) => {
  const { percentDecode, percentEncode } = library("encoding");

  const text = (value) => `${value}`.toWellFormed();
  const encode = (part) => percentEncode(encodeURIComponent(part), /[!'()~]/g).replaceAll("%20", "+");
  const decode = (part) => percentDecode(part.replaceAll("+", " "));

  const parse = (query) =>
    query.replace(/^\?/, "").split("&").filter(Boolean).map((pair) => {
      const [name, ...value] = pair.split("=");
      return [decode(name), decode(value.join("="))];
    });

  function pairOf(items) {
    const pair = typeof items === "object" ? [...items] : [];
    if (pair.length !== 2) throw new TypeError("Each query pair must be an iterable [name, value] tuple");
    return pair.map(text);
  }

  const matches = (name, value) => (pair) => pair[0] === text(name) && (value === undefined || pair[1] === text(value));

  let follow;

  class URLSearchParams {
    #pairs;
    #onChange;

    // Ties `params` to a URL: it is read from `query`, and its changes go to `onChange`.
    static {
      follow = (params, query, onChange) => {
        params.#pairs = parse(query);
        params.#onChange = onChange;
      };
    }

    constructor(init) {
      if (typeof init !== "object" || init === null) this.#pairs = parse(text(init ?? ""));
      else this.#pairs = Array.from(init[Symbol.iterator] ? init : Object.entries(init), pairOf);
    }

    #change(pairs) {
      this.#pairs = pairs;
      this.#onChange?.(this.toString());
    }

    get size() { return this.#pairs.length; }
    get [Symbol.toStringTag]() { return "URLSearchParams"; }
    get(name) { return this.#pairs.find(matches(name))?.[1] ?? null; }
    getAll(name) { return this.#pairs.filter(matches(name)).map((pair) => pair[1]); }
    has(name, value) { return this.#pairs.some(matches(name, value)); }
    delete(name, value) { this.#change(this.#pairs.filter((pair) => !matches(name, value)(pair))); }
    sort() { this.#change(this.#pairs.sort(([a], [b]) => (a > b) - (a < b))); }

    append(name, value) {
      this.#pairs.push([text(name), text(value)]);
      this.#change(this.#pairs);
    }

    set(name, value) {
      const first = this.#pairs.find(matches(name));
      if (!first) return this.append(name, value);
      first[1] = text(value);
      this.#change(this.#pairs.filter((pair) => pair === first || pair[0] !== first[0]));
    }

    *entries() { for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]]; }
    *keys() { for (const [name] of this) yield name; }
    *values() { for (const [, value] of this) yield value; }
    [Symbol.iterator]() { return this.entries(); }
    forEach(callback, self) { for (const [name, value] of this) callback.call(self, value, name, this); }
    toString() { return this.#pairs.map((pair) => pair.map(encode).join("=")).join("&"); }
  }

  return { URLSearchParams, follow };
}
