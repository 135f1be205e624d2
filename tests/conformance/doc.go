// Package conformance tests weir against cases recorded from Apache Flink.
//
// The cases are in testdata, or in the folder that WEIR_CONFORMANCE_DIR names.
// Each test translates the inputs of one file into calls to production code.
package conformance
