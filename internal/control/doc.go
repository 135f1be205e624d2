// Package control groups what the HTTP servers of a job and of a savepoint are made of: routes and
// bodies (api), guards (serve), the web page, and the description of a job's plan.
//
// They may import codec and base, and so know a job only by its public status.
package control
