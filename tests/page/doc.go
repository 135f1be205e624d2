// Package page drives the web page in headless Chromium, against real jobs and savepoints.
package page
