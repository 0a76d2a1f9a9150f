const url = new URL(location.origin);
url.hostname = location.hostname === "localhost" ? "127.0.0.1" : "localhost";

/**
 * In the board, the widget's origin, and in the widget, the board's origin. Both host names resolve to the
 * same server, but the browser treats them as different sites.
 */
export const otherOrigin = url.origin;
