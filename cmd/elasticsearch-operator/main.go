// Command elasticsearch-operator runs hot/warm clusters of Elasticsearch and OpenSearch.
package main

import (
	"os"

	"github.com/splice/splice/operators/elasticsearch"
)

func main() { os.Exit(elasticsearch.Main()) }
