package location

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for given, want := range map[string]string{
		"s3://bucket":         "s3://bucket",
		"S3://bucket/":        "s3://bucket",
		"s3://bucket/a/b/":    "s3://bucket/a/b",
		"s3://bucket/a%20b@c": "s3://bucket/a%20b@c",
		"hdfs://host:9000/a":  "hdfs://host:9000/a",
	} {
		if u, err := Parse(given); !IsURL(given) || err != nil || u.String() != want {
			t.Errorf("%s: got %v, %v, want %s", given, u, err, want)
		}
	}
	for _, given := range []string{
		"s3://me:secret@bucket", "s3://secret@bucket/a", "s3://me:secret/more@bucket", "s3://bucket/a?key=secret",
		"s3:/secret/a", "s3:///secret", "s3://bucket/secret/../a", "s3://bucket/secret//a", "s3://bucket/secret\xff",
	} {
		if _, err := Parse(given); !IsURL(given) || err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", given, err)
		}
	}
	for _, path := range []string{"", "state", "/a/s3://b", "./s3://b", "C:/state", "a:b"} {
		if IsURL(path) {
			t.Errorf("%s is taken for a URL", path)
		}
	}
}

func TestInside(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"s3://b/a/x", "s3://b/a/"}: true, {"s3://b/a", "s3://b"}: true, {"a/x", "a"}: true,
		{"s3://b/ax", "s3://b/a"}: false, {"s3://b/a/", "s3://b/a"}: false, {"s3://b/a", "."}: false, {"a", "a"}: false,
	} {
		if got := Inside(pair[0], pair[1]); got != want {
			t.Errorf("%s inside %s: got %t", pair[0], pair[1], got)
		}
	}
}
