"""The HTTP and WebSocket server: Valhalla's /trace_attributes, and live tracking."""
