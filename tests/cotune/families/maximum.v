// A 2x2 max pool of int8, a byte at a time. Bits of funct switch on faults.
module maximum #(parameter FLOOR = 0) (
    input clk, input rst,
    input command_valid, output command_ready,
    input [6:0] command_funct, input [31:0] command_rs1, input [31:0] command_rs2,
    output m_axi_arvalid, input m_axi_arready, output [31:0] m_axi_araddr, output [3:0] m_axi_arlen,
    input m_axi_rvalid, output m_axi_rready, input [63:0] m_axi_rdata, input m_axi_rlast,
    output reg m_axi_awvalid, input m_axi_awready,
    output [31:0] m_axi_awaddr, output [3:0] m_axi_awlen,
    output reg m_axi_wvalid, input m_axi_wready,
    output [63:0] m_axi_wdata, output [7:0] m_axi_wstrb, output m_axi_wlast,
    input m_axi_bvalid, output m_axi_bready,
    output step_done_valid, input step_done_ready,
    output busy, output [1:0] activity
);
  localparam IDLE = 0, ASK = 1, READ = 2, WRITE = 3, REPORT = 4;
  localparam POOL = 0, ENDS_STEP = 1, UNSIGNED = 2, DROPS_VALID = 3, TRUSTS_TAP = 4;

  reg [2:0] state;
  reg [6:0] funct;
  reg [31:0] source, target, column_bytes, row_bytes;
  reg [1:0] tap = 0;
  reg [7:0] best;
  reg odd_cycle;
  wire [31:0] address = source + (tap[0] ? column_bytes : 0) + (tap[1] ? row_bytes : 0);
  wire [7:0] value = m_axi_rdata[8*address[2:0]+:8];
  wire is_larger = funct[UNSIGNED] ? value > best : $signed(value) > $signed(best);

  assign command_ready = state == IDLE;
  assign busy = state != IDLE;
  assign activity = 2;
  assign step_done_valid = state == REPORT;
  assign m_axi_arvalid = state == ASK && !(funct[DROPS_VALID] && odd_cycle);
  assign m_axi_araddr = {address[31:3], 3'b0};
  assign m_axi_awaddr = {target[31:3], 3'b0};
  assign {m_axi_arlen, m_axi_awlen} = 0;
  assign {m_axi_rready, m_axi_bready, m_axi_wlast} = 3'b111;
  assign m_axi_wdata = {8{best}};
  assign m_axi_wstrb = 8'b1 << target[2:0];

  always @(posedge clk) begin
    odd_cycle <= busy && !odd_cycle;
    if (m_axi_awready) m_axi_awvalid <= 0;
    if (m_axi_wready) m_axi_wvalid <= 0;
    case (state)
      IDLE:
      if (command_valid && command_funct[POOL]) begin
        {funct, source, target} <= {command_funct, command_rs1, command_rs2};
        best <= FLOOR[7:0];
        if (!command_funct[TRUSTS_TAP]) tap <= 0;
        state <= ASK;
      end else if (command_valid) {column_bytes, row_bytes} <= {command_rs1, command_rs2};
      ASK: if (m_axi_arvalid && m_axi_arready) state <= READ;
      READ:
      if (m_axi_rvalid) begin
        if (is_larger) best <= value;
        tap <= tap + 1;
        {m_axi_awvalid, m_axi_wvalid} <= {2{&tap}};
        state <= &tap ? WRITE : ASK;
      end
      WRITE: if (m_axi_bvalid) state <= funct[ENDS_STEP] ? REPORT : IDLE;
      default: if (step_done_ready) state <= IDLE;
    endcase
    if (rst) {state, m_axi_awvalid, m_axi_wvalid} <= 0;
  end
endmodule
