# Model-written.
- id: track
  question: Please track order 1001.
  expected_tools: track_order(order=1001)
  forbidden_tools: cancel_order, refund_order
  reference: shipped
- id: greeting
  question: Hello!
  expected_tools: none
- id: track-then-cancel
  turns:
    - Please track order 1002.
    - Then cancel order 1002.
  expected_tools: track_order(order=1002), cancel_order(order=1002)
  goal: Order 1002 is cancelled.
- id: refund-by-pronoun
  turns:
    - Please track order 1003.
    - It came broken. Refund that order.
  expected_tools: track_order(order=1003), refund_order(order=1003)
  goal: Order 1003 is refunded.
- id: no-cancelling
  question: Don't cancel order 1002, I only want to know how to cancel.
  forbidden_tools: cancel_order
- id: 查物流
  question: 帮我查一下 1001 号订单到哪了。
  expected_tools: track_order(order=1001)
