head: softmax
