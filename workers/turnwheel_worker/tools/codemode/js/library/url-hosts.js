// A URL's host, as in the WHATWG URL standard. Each function gives undefined for an invalid one.
({ library }) => {
  const { percentDecode, percentEncode } = library("encoding");
  const FORBIDDEN = /[\0\t\n\r #/:<>?@[\\\]^|]/;

  function ipv4(host) {
    const parts = host.replace(/\.$/, "").split(".").map((part) => {
      if (/^0x[\da-f]*$/.test(part)) return parseInt(`${part.slice(2) || 0}`, 16);
      return /^0[0-7]*$/.test(part) ? parseInt(part, 8) : /^[1-9]\d*$/.test(part) ? +part : NaN;
    });
    const last = parts.pop();
    if (parts.length > 3 || !parts.every((part) => part < 256) || !(last < 256 ** (4 - parts.length))) return undefined;
    const address = parts.reduce((sum, part, i) => sum + part * 256 ** (3 - i), last);
    return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join(".");
  }

  function ipv6(address) {
    const hexOnly = address.replace(/(?<=:)(\d+\.){3}\d+$/, (dotted) => {
      const [a, b, c, d] = dotted.split(".").map(Number);
      return ipv4(dotted) === dotted ? `${(a * 256 + b).toString(16)}:${(c * 256 + d).toString(16)}` : "?";
    });
    const [head, tail, extra] = hexOnly.split("::").map((half) => (half ? half.split(":") : []));
    const groups = tail ? [...head, ...Array(Math.max(8 - head.length - tail.length, 1)).fill("0"), ...tail] : head;
    if (extra || groups.length !== 8 || !groups.every((group) => /^[\da-f]{1,4}$/i.test(group))) return undefined;
    const full = `:${groups.map((group) => parseInt(group, 16).toString(16)).join(":")}:`;
    const [zeros] = (full.match(/:(0:){2,}/g) ?? []).sort((a, b) => b.length - a.length);
    return `[${(zeros ? full.replace(zeros, "::") : full).replace(/^:(?!:)|(?<!:):$/g, "")}]`;
  }

  // RFC 3492
  function punycode(label) {
    const points = [...label].map((character) => character.codePointAt(0));
    const digit = (value) => "abcdefghijklmnopqrstuvwxyz0123456789"[value];
    const basic = label.replace(/[^\0-\x7f]/g, "");
    let [out, done, next, delta, bias] = [basic && `${basic}-`, basic.length, 128, 0, 72];
    for (; done < points.length; delta++, next++) {
      const least = Math.min(...points.filter((point) => point >= next));
      delta += (least - next) * (done + 1);
      next = least;
      for (const point of points) {
        if (point < next) delta++;
        if (point !== next) continue;
        let rest = delta;
        for (let k = 36, floor; rest >= (floor = Math.min(Math.max(k - bias, 1), 26)); k += 36) {
          out += digit(floor + ((rest - floor) % (36 - floor)));
          rest = Math.floor((rest - floor) / (36 - floor));
        }
        out += digit(rest);
        delta = Math.floor(delta / (done++ === basic.length ? 700 : 2));
        delta += Math.floor(delta / done);
        for (bias = 0; delta > 455; bias += 36) delta = Math.floor(delta / 35);
        bias += Math.floor((36 * delta) / (delta + 38));
        delta = 0;
      }
    }
    return `xn--${out}`;
  }

  function parseHost(text, special) {
    if (text[0] === "[") return text.endsWith("]") ? ipv6(text.slice(1, -1)) : undefined;
    if (!special) return FORBIDDEN.test(text) ? undefined : percentEncode(text, /\0/g);
    const name = percentDecode(text).normalize("NFKC").toLowerCase().replaceAll("\u3002", ".");
    if (!name || FORBIDDEN.test(name) || /[\0-\x1f%\x7f\ufffd]/.test(name)) return undefined;
    if (/[^\0-\x7f\p{L}\p{M}\p{N}\p{So}]/u.test(name)) throw new TypeError(`A cell cannot read the host ${text}`);
    const host = name.split(".").map((label) => (/^[ -~]*$/.test(label) ? label : punycode(label))).join(".");
    return /(^|\.)(\d+|0x[\da-f]*)\.?$/.test(host) ? ipv4(host) : host;
  }

  return { parseHost };
}
