// Package docs holds the README, CONTRIBUTING and the pages in docs/ to the code: their Go
// blocks compile, their commands run, and their links, flags and names exist.
package docs
