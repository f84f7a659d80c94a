// Live streams. A reconnect resumes from the last sequence seen, so nothing is lost or repeated.

const RIGHTS_WITHDRAWN = 4403;
const lost = new Set();

function showConnection() {
  for (const mark of document.querySelectorAll("[data-connection]")) {
    mark.textContent = lost.size ? "Reconnecting" : "Live";
    mark.className = `badge ${lost.size ? "warn" : "good"}`;
  }
}

/** The page reads "Live" only while nothing that feeds it is lost. */
export function reportConnection(feed, works) {
  if (works) lost.delete(feed);
  else lost.add(feed);
  showConnection();
}

/** Calls `onEntries` with each batch after `cursor`. Returns a function that stops following. */
export function follow(key, cursor, onEntries) {
  const scheme = location.protocol === "https:" ? "wss" : "ws";
  let socket, timer, delay = 250;

  function connect() {
    socket = new WebSocket(`${scheme}://${location.host}/ws/streams/${key}/?cursor=${cursor}`);
    socket.onopen = () => {
      delay = 250;
      reportConnection(connect, true);
    };
    socket.onmessage = ({ data }) => {
      const { entries } = JSON.parse(data);
      cursor = entries.at(-1).sequence;
      onEntries(entries);
    };
    socket.onclose = ({ code }) => {
      if (code === RIGHTS_WITHDRAWN) return location.reload();
      reportConnection(connect, false);
      timer = setTimeout(connect, (delay = Math.min(delay * 2, 5000)));
    };
  }

  connect();
  return () => {
    clearTimeout(timer);
    socket.onclose = socket.onmessage = null;
    socket.close();
    reportConnection(connect, true);
  };
}
