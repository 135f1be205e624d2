# From the root of the job's module:
#
#   docker build -f deploy/kubernetes/Dockerfile --build-arg PACKAGE=./examples/pageviews -t pageviews .
FROM golang:1.26 AS build
ARG PACKAGE=.
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -buildvcs=false -o /job "$PACKAGE"

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /usr/local/go/lib/time/zoneinfo.zip /
ENV ZONEINFO=/zoneinfo.zip
COPY --from=build /job /job
# A number, which is all that Kubernetes can check for runAsNonRoot.
USER 65532:65532
# There is no shell in between, so the job gets SIGTERM.
ENTRYPOINT ["/job"]
