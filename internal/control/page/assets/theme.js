// Follows the system's light or dark until the reader picks the other.
import { byId } from "./dom.js";

const key = "weir theme";
const systemDark = matchMedia("(prefers-color-scheme: dark)");
const system = () => (systemDark.matches ? "dark" : "light");
const other = () => (document.documentElement.dataset.theme === "dark" ? "light" : "dark");

function apply() {
  document.documentElement.dataset.theme = localStorage.getItem(key) ?? system();
  byId("theme").textContent = other() === "dark" ? "Dark" : "Light";
  byId("theme").ariaLabel = `Switch to the ${other()} theme`;
  dispatchEvent(new Event("themechange"));
}

byId("theme").addEventListener("click", () => {
  if (other() === system()) localStorage.removeItem(key);
  else localStorage.setItem(key, other());
  apply();
});
systemDark.addEventListener("change", apply);
apply();
