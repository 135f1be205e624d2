// Package browser drives the web page in headless Chromium, against real jobs and savepoints.
// It is a module of its own, so that chromedp is no dependency of weir's users.
package browser
