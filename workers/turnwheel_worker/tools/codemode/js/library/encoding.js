// TextEncoder and TextDecoder, for UTF-8. Text is held on the way as one character for each byte.
() => {
  const SEQUENCE =
    "[\\xc2-\\xdf][\\x80-\\xbf]|START3[\\x80-\\xbf]|START4[\\x80-\\xbf]{2}";
  const UNFINISHED = "START4[\\x80-\\xbf]?|START3|[\\xc2-\\xf4]";
  const pattern = (source, flags) =>
    new RegExp(
      source
        .replaceAll("START3", "(?:\\xe0[\\xa0-\\xbf]|\\xed[\\x80-\\x9f]|[\\xe1-\\xec\\xee\\xef][\\x80-\\xbf])")
        .replaceAll("START4", "(?:\\xf0[\\x90-\\xbf]|\\xf4[\\x80-\\x8f]|[\\xf1-\\xf3][\\x80-\\xbf])"),
      flags,
    );
  const BEYOND_ASCII = pattern(`(${SEQUENCE})|${UNFINISHED}|[\\x80-\\xff]`, "g");
  const UNFINISHED_END = pattern(`(?:${UNFINISHED})$`);

  const toBytes = (text) => unescape(encodeURIComponent(`${text}`.toWellFormed()));

  function fromBytes(bytes, fatal) {
    try {
      return decodeURIComponent(escape(bytes));
    } catch (error) {
      if (!(error instanceof URIError)) throw error;
      if (fatal) throw new TypeError("The encoded data was not valid for encoding utf-8");
      return bytes.replace(BEYOND_ASCII, (_, valid) => (valid ? fromBytes(valid) : "\ufffd"));
    }
  }

  class TextEncoder {
    get encoding() { return "utf-8"; }

    encode(text = "") {
      return Uint8Array.fromBase64(btoa(toBytes(text)));
    }

    encodeInto(text, destination) {
      let [read, written] = [0, 0];
      for (const character of text) {
        const bytes = this.encode(character);
        if (written + bytes.length > destination.length) break;
        destination.set(bytes, written);
        read += character.length;
        written += bytes.length;
      }
      return { read, written };
    }
  }

  class TextDecoder {
    #held = "";
    #begun = false;

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      if (!/^utf-?8$/i.test(label)) throw new RangeError(`A cell can decode only utf-8, not ${label}`);
      Object.assign(this, { encoding: "utf-8", fatal, ignoreBOM });
    }

    decode(data = new ArrayBuffer(0), { stream = false } = {}) {
      const { buffer, byteOffset, byteLength } = data instanceof ArrayBuffer ? new Uint8Array(data) : data;
      if (!(buffer instanceof ArrayBuffer)) throw new TypeError("decode needs an ArrayBuffer or a typed array");
      const bytes = this.#held + atob(new Uint8Array(buffer, byteOffset, byteLength).toBase64());
      this.#held = (stream && bytes.slice(-3).match(UNFINISHED_END)?.[0]) || "";
      const text = fromBytes(bytes.slice(0, bytes.length - this.#held.length), this.fatal);
      const hasMark = !this.#begun && !this.ignoreBOM && text[0] === "\ufeff";
      this.#begun = stream && (this.#begun || text !== "");
      return hasMark ? text.slice(1) : text;
    }
  }

  const hex = (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  const percentEncode = (text, unsafe) => toBytes(text).replace(/[^ -~]/g, hex).replace(unsafe, hex);
  const percentDecode = (text) => fromBytes(toBytes(text).replace(/%[\da-f]{2}/gi, unescape));

  return { TextDecoder, TextEncoder, percentDecode, percentEncode };
}
