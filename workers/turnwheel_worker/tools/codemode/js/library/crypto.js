// `crypto`, with a stored seed, so that a replay draws the same values. Its generator is not a cryptographic one.
({ kindOf, state }) => {
  function getRandomValues(array) {
    if (!/^(Big)?(Int|Uint)\d+(Clamped)?Array$/.test(kindOf(array))) {
      throw new TypeError("getRandomValues needs a typed array of integers");
    }
    const bytes = new Uint8Array(array.buffer, array.byteOffset, array.byteLength);
    for (let i = 0; i < bytes.length; i++) bytes[i] = state.randomWord() >>> 24;
    return array;
  }

  function randomUUID() {
    const bytes = getRandomValues(new Uint8Array(16));
    bytes[6] = (bytes[6] & 0x0f) | 0x40; // the version
    bytes[8] = (bytes[8] & 0x3f) | 0x80; // the variant
    return bytes.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
  }

  return {
    crypto: {
      getRandomValues,
      randomUUID,
      get subtle() {
        throw new TypeError("A cell has no crypto.subtle");
      },
    },
  };
}
