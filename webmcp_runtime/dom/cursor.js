/**
 * The cursor and the highlight that show a call to the user.
 *
 * They are the root element's two pseudo-elements, styled by an adopted style sheet, so no node is added to the page.
 */
function makeCursor() {
  const MOVE_MS = 380;
  const HIDE_DELAY_MS = 1500;
  const STYLE = `
    :root::before, :root::after {
      all: initial; content: ""; position: fixed; left: 0; top: 0; z-index: 2147483647; opacity: 0;
      pointer-events: none; transition: translate ${MOVE_MS}ms cubic-bezier(.3, 0, .2, 1), opacity 200ms, scale 120ms;
    }
    :root::before {
      box-sizing: border-box; border: 2px solid #6d4aff; border-radius: 8px; box-shadow: 0 0 0 5px #6d4aff33;
      color: #6d4aff; font: 600 12px system-ui, sans-serif; white-space: nowrap; transition: opacity 200ms;
      text-shadow: 0 0 2px #fff, 0 0 2px #fff, 0 0 4px #fff;
    }
    :root::after {
      width: 20px; height: 24px; transform-origin: 0 0; translate: 50vw 60vh;
      background: linear-gradient(135deg, #ff5c8a 0 35%, #d81b60 70%);
      clip-path: polygon(0 0, 100% 58%, 54% 64%, 22% 100%);
    }
    :root::before {}
    :root::after {}`;

  /** @type {CSSStyleSheet | undefined} */
  let sheet;
  let hasUserInput = false;
  /** Incremented by each move, so that the callbacks of an earlier move can stop. */
  let generation = 0;
  /** @type {Set<() => void>} */
  const wakeCallbacks = new Set();

  function installStyles() {
    if (!sheet) {
      sheet = new CSSStyleSheet();
      sheet.replaceSync(STYLE);
      for (const type of ["pointermove", "pointerdown", "keydown", "wheel"]) {
        addEventListener(type, onUserInput, { capture: true, passive: true });
      }
    }
    if (!document.adoptedStyleSheets.includes(sheet)) document.adoptedStyleSheets.push(sheet);
    const [highlight, pointer] = [...sheet.cssRules].slice(-2).map((rule) => /** @type {CSSStyleRule} */ (rule).style);
    return { highlight, pointer };
  }

  /** @param {Event} event */
  function onUserInput(event) {
    if (!event.isTrusted || hasUserInput) return;
    hasUserInput = true;
    if (sheet && document.adoptedStyleSheets.includes(sheet)) installStyles().pointer.opacity = "0";
    wakeCallbacks.forEach((wake) => wake());
  }

  const isAnimated = () => !hasUserInput && !matchMedia("(prefers-reduced-motion: reduce)").matches;

  /** Wait for `milliseconds`, or until the user provides input.
   * @param {number} milliseconds */
  async function pauseAnimation(milliseconds) {
    if (!isAnimated()) return;
    await new Promise((resolve) => {
      const wake = () => resolve(wakeCallbacks.delete(wake));
      wakeCallbacks.add(wake);
      setTimeout(wake, milliseconds);
    });
  }

  /** @param {Element} element @param {string} [caption] */
  function highlightElement(element, caption = "") {
    const { x, y, width, height } = element.getBoundingClientRect();
    const { highlight, pointer } = installStyles();
    Object.assign(highlight, {
      opacity: "1",
      translate: `${x - 4}px ${y - 4}px`,
      width: `${width + 8}px`,
      height: `${height + 8}px`,
      content: JSON.stringify(caption),
      textIndent: `${width + 18}px`,
      lineHeight: `${height + 4}px`,
    });
    const position = `${x + Math.min(width * 0.7, width - 8)}px ${y + height * 0.65}px`;
    Object.assign(pointer, { opacity: isAnimated() ? "1" : "0", translate: position });
  }

  /** @param {Element} element */
  async function moveTo(element) {
    generation++;
    if (!hasUserInput) element.scrollIntoView({ block: "nearest", behavior: "instant" });
    highlightElement(element);
    await pauseAnimation(MOVE_MS);
  }

  return {
    isAnimated,
    pauseAnimation,
    moveTo,

    startAnimation() {
      hasUserInput = false;
      installStyles();
    },

    /** Animate a click. The control receives no DOM event, because `execute` performs the action.
     * @param {Element} element */
    async showClick(element) {
      await moveTo(element);
      installStyles().pointer.scale = "0.75";
      await pauseAnimation(120);
      installStyles().pointer.scale = "";
    },

    /** Show the confirmation prompt on `element`, and follow it as it scrolls, until the next animation.
     * @param {Element} element */
    showPrompt(element) {
      moveTo(element);
      const promptGeneration = generation;
      (function redraw() {
        if (promptGeneration !== generation) return;
        highlightElement(element, "Click to confirm, or press Esc");
        requestAnimationFrame(redraw);
      })();
    },

    endAnimation() {
      const endGeneration = ++generation;
      installStyles().highlight.opacity = "0";
      setTimeout(() => {
        if (endGeneration !== generation) return;
        document.adoptedStyleSheets = document.adoptedStyleSheets.filter((adopted) => adopted !== sheet);
      }, HIDE_DELAY_MS);
    },
  };
}
