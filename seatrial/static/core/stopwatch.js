/** Shows in `status` how many seconds a long wait has taken. Returns a function that ends that. */
export function countSeconds(status, doing) {
  const began = performance.now();
  const timer = setInterval(() => {
    status.textContent = `${doing}… ${Math.round((performance.now() - began) / 1000)} s`;
  }, 1000);
  return () => {
    clearInterval(timer);
    status.textContent = "";
  };
}
