// Where QuickJS would give another answer than Node, and say nothing.
() => {
  // A stack begins with the error's message, and shows only the cell's own code.
  Error.prepareStackTrace = (error, frames) => {
    let stack = `${error.name}: ${error.message}`;
    // A parser's error has a first frame that is a place in the text being read.
    const parser = error.name === "SyntaxError" && frames[1]?.isNative() && frames[1].getFunctionName();
    for (let i = parser === "parse" ? 1 : 0; i < frames.length; i++) {
      const frame = frames[i];
      if (frame.getFileName() !== "<input>") continue;
      const place = `<input>:${frame.getLineNumber()}:${frame.getColumnNumber()}`;
      if (i === 0 && parser === "eval") stack += `\n    at ${place}`;
      else stack += `\n    at ${frame.getFunctionName() || "<anonymous>"} (${place})`;
    }
    return stack;
  };

  for (const name of ["toString", "toTimeString"]) {
    const native = Date.prototype[name];
    Date.prototype[name] = function () {
      return native.call(this).replace("GMT+0000", "$& (Coordinated Universal Time)");
    };
  }

  // QuickJS makes a date of "0000-00-00" and of "Q3 2025", and none of "2025-01-05t10:00z".
  const NO_DATE = /^\s*(?:\d{4}-(?:00|\d\d-00)|(?!jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]+\d)/i;
  const dateText = (text) => (NO_DATE.test(text) ? "" : text.toUpperCase());
  const { parse } = Date;
  Date.parse = (text) => parse(dateText(`${text}`));

  function get() {
    throw new TypeError("A cell has no RegExp.$1 or RegExp.lastMatch: use what `match` or `exec` returns");
  }
  for (const name of ["lastMatch", ..."123456789"]) {
    Object.defineProperty(RegExp, name.length > 1 ? name : `$${name}`, { get });
  }
}
