// URL, as in the WHATWG URL standard, but for Windows drive letters.
({ library }) => {
  const { percentEncode } = library("encoding");
  const { parseHost } = library("url-hosts");
  const { URLSearchParams, follow } = library("url-params");

  // The standard's "special" schemes, with their default ports.
  const PORTS = { __proto__: null, "http:": "80", "https:": "443", "ws:": "80", "wss:": "443", "ftp:": "21", "file:": "" };
  const isSpecial = (url) => url.protocol in PORTS;

  const encodeUser = (text) => percentEncode(text, /[ "#<>?`{}/:;=@[\\\]^|]/g);
  const encodeHash = (text) => percentEncode(text, /[ "<>`]/g);
  const encodeSearch = (url, text) => percentEncode(text, isSpecial(url) ? /[ "#<>']/g : /[ "#<>]/g);
  const slashes = (url, text) => (isSpecial(url) ? text.replaceAll("\\", "/") : text);
  const oneLine = (value) => `${value}`.replace(/[\t\n\r]/g, "");

  function cleanPath(url, text) {
    if (!text && !isSpecial(url)) return "";
    const kept = [];
    const segments = percentEncode(slashes(url, text), /[ "#<>?`{}]/g).replace(/^\//, "").split("/");
    segments.forEach((segment, i) => {
      const dots = segment.replace(/%2e/gi, ".");
      if (dots === "..") kept.pop();
      if (dots !== "." && dots !== "..") kept.push(segment);
      else if (i === segments.length - 1) kept.push("");
    });
    return `/${kept.join("/")}`;
  }

  // Each gives whether the text was valid.
  function setPort(url, text) {
    if (!/^\d*$/.test(text) || +text > 65535) return false;
    url.port = text === "" || `${+text}` === PORTS[url.protocol] ? "" : `${+text}`;
    return true;
  }

  function setHost(url, text) {
    const [, name, port] = text.match(/^(\[.*\]|[^:]*)(?::(.*))?$/s);
    const isFile = url.protocol === "file:";
    const hostname = isFile && !name ? "" : parseHost(name, isSpecial(url));
    if (hostname === undefined || (port !== undefined && (isFile || !name))) return false;
    url.hostname = isFile && hostname === "localhost" ? "" : hostname;
    return port === undefined || setPort(url, port);
  }

  function setAuthorityAndPath(url, text) {
    const [, user, host, path] = text.match(/^(?:([^/]*)@)?([^/]*)(.*)$/s);
    const [username, ...password] = (user ?? "").split(":");
    Object.assign(url, { username: encodeUser(username), password: encodeUser(password.join(":")) });
    url.pathname = cleanPath(url, path);
    return (user === undefined || (host && url.protocol !== "file:")) && setHost(url, host);
  }

  const isOpaque = (url) => url.hostname === null && url.pathname[0] !== "/";

  // `search` and `hash` keep their marks, and `hostname` is null where there is none.
  function parse(input, base) {
    const text = oneLine(input).replace(/^[\0- ]+|[\0- ]+$/g, "");
    const [, scheme, body, search, hash] = text.match(/^([a-z][a-z\d+.-]*:)?([^?#]*)(\?[^#]*)?(#.*)?$/is);
    const protocol = scheme?.toLowerCase() ?? base?.protocol;
    if (!protocol) return undefined;
    const url = { protocol, username: "", password: "", hostname: null, port: "", pathname: "", search: "" };
    const rest = slashes(url, body);
    const relative = !scheme || (isSpecial(url) && protocol === base?.protocol);
    if (relative && isOpaque(base) && text[0] !== "#") return undefined;
    if (rest.startsWith("//") || (!relative && isSpecial(url) && protocol !== "file:")) {
      const authority = isSpecial(url) && protocol !== "file:" ? rest.replace(/^\/+/, "") : rest.slice(2);
      if (!setAuthorityAndPath(url, authority)) return undefined;
    } else if (relative) {
      Object.assign(url, base);
      const folder = rest[0] === "/" ? "" : base.pathname.replace(/[^/]*$/, "");
      if (rest) Object.assign(url, { pathname: cleanPath(url, folder + rest), search: "" });
    } else {
      if (protocol === "file:") url.hostname = "";
      url.pathname = rest[0] === "/" || isSpecial(url) ? cleanPath(url, rest) : percentEncode(rest, /\0/g);
    }
    if (search) url.search = encodeSearch(url, search);
    url.hash = hash ? encodeHash(hash) : "";
    return url;
  }

  function resolve(input, base) {
    const parsedBase = base === undefined ? undefined : parse(base);
    return base === undefined || parsedBase ? parse(input, parsedBase) : undefined;
  }

  function required(input, base) {
    const url = resolve(input, base);
    if (url) return url;
    throw Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
  }

  const marked = (mark, text) => (text && text[0] !== mark ? mark + text : text);
  const unlessBare = (part) => (part.length > 1 ? part : "");

  class URL {
    #url;
    #params = new URLSearchParams();

    constructor(input, base) {
      this.#url = required(input, base);
      this.#readParams();
    }

    static canParse(input, base) { return Boolean(resolve(input, base)); }
    static parse(input, base) { return URL.canParse(input, base) ? new URL(input, base) : null; }

    #readParams() {
      follow(this.#params, this.#url.search, (query) => (this.#url.search = query && `?${query}`));
    }

    get #takesUser() { return this.#url.hostname && this.protocol !== "file:"; }

    get href() {
      const { protocol, username, password, hostname, pathname, search, hash } = this.#url;
      const user = username || password ? `${username}${password && `:${password}`}@` : "";
      const authority = hostname === null ? (pathname.startsWith("//") ? "/." : "") : `//${user}${this.host}`;
      return protocol + authority + pathname + search + hash;
    }

    get origin() {
      if (this.protocol === "blob:") return URL.parse(this.pathname)?.origin ?? "null";
      return PORTS[this.protocol] ? `${this.protocol}//${this.host}` : "null";
    }

    get protocol() { return this.#url.protocol; }
    get username() { return this.#url.username; }
    get password() { return this.#url.password; }
    get host() { return this.hostname + (this.port && `:${this.port}`); }
    get hostname() { return this.#url.hostname ?? ""; }
    get port() { return this.#url.port; }
    get pathname() { return this.#url.pathname; }
    get search() { return unlessBare(this.#url.search); }
    get searchParams() { return this.#params; }
    get hash() { return unlessBare(this.#url.hash); }
    get [Symbol.toStringTag]() { return "URL"; }

    set href(value) {
      this.#url = required(value);
      this.#readParams();
    }

    set protocol(value) {
      const protocol = `${oneLine(value).split(":")[0].toLowerCase()}:`;
      if (!/^[a-z][a-z\d+.-]*:$/.test(protocol) || protocol in PORTS !== isSpecial(this.#url)) return;
      this.#url.protocol = protocol;
      setPort(this.#url, this.port);
    }

    set search(value) {
      this.#url.search = encodeSearch(this.#url, marked("?", oneLine(value)));
      this.#readParams();
    }

    set username(value) { if (this.#takesUser) this.#url.username = encodeUser(value); }
    set password(value) { if (this.#takesUser) this.#url.password = encodeUser(value); }
    set host(value) { if (!isOpaque(this.#url)) setHost(this.#url, slashes(this.#url, oneLine(value)).split(/[/?#]/)[0]); }
    set hostname(value) { if (!/:[^\]]*$/.test(value)) this.host = value; }
    set port(value) { if (this.#takesUser) setPort(this.#url, oneLine(value).replace(/(?<=\d)\D.*/, "")); }
    set pathname(value) { if (!isOpaque(this.#url)) this.#url.pathname = cleanPath(this.#url, oneLine(value)); }
    set hash(value) { this.#url.hash = encodeHash(marked("#", oneLine(value))); }

    toString() { return this.href; }
    toJSON() { return this.href; }
  }

  return { URL };
}
