import java.util.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.*;
import org.apache.spark.sql.connector.catalog.constraints.Constraint;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.*;
import org.apache.spark.sql.connector.write.*;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/** One version of a table, as Spark reads and writes it. Each write commits a new version. */
public class MemoryTable implements SupportsRead, SupportsWrite, SupportsRowLevelOperations {
  final String name;
  final Log log;
  final Log.Version version;

  MemoryTable(String name, Log log, Log.Version version) {
    this.name = name;
    this.log = log;
    this.version = version;
  }

  public String name() {
    return name;
  }

  public Column[] columns() {
    return CatalogV2Util.structTypeToV2Columns(version.definition().schema(), false);
  }

  public Transform[] partitioning() {
    return version.definition().partitioning();
  }

  public Map<String, String> properties() {
    return version.definition().properties();
  }

  public Constraint[] constraints() {
    return version.definition().constraints();
  }

  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_READ, TableCapability.BATCH_WRITE, TableCapability.TRUNCATE);
  }

  public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
    return () -> new FullScan(version.definition().schema(), version.rows());
  }

  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new Commit(log, "WRITE", info.options().get("userMetadata"), false);
  }

  /** Spark plans UPDATE, DELETE and MERGE as a rewrite of all the rows that it scanned. */
  public RowLevelOperationBuilder newRowLevelOperationBuilder(RowLevelOperationInfo info) {
    return () ->
        new RowLevelOperation() {
          public Command command() {
            return info.command();
          }

          public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
            return MemoryTable.this.newScanBuilder(options);
          }

          public WriteBuilder newWriteBuilder(LogicalWriteInfo write) {
            return new Commit(log, command().name(), null, true);
          }
        };
  }

  record Rows(List<InternalRow> rows) implements WriterCommitMessage {}

  /** Tasks run in this JVM, so they are sent a place in `SCANNED` and not a copy of the rows. */
  record Place(int index) implements InputPartition {}

  public static final Vector<List<InternalRow>> SCANNED = new Vector<>();

  record FullScan(StructType readSchema, List<InternalRow> rows) implements Scan, Batch {
    public Batch toBatch() {
      return this;
    }

    public String description() {
      return "memory";
    }

    public InputPartition[] planInputPartitions() {
      synchronized (SCANNED) {
        SCANNED.add(rows);
        return new InputPartition[] {new Place(SCANNED.size() - 1)};
      }
    }

    public PartitionReaderFactory createReaderFactory() {
      return partition -> new Reader(SCANNED.get(((Place) partition).index()).iterator());
    }
  }

  record Reader(Iterator<InternalRow> rows) implements PartitionReader<InternalRow> {
    public boolean next() {
      return rows.hasNext();
    }

    public InternalRow get() {
      return rows.next();
    }

    public void close() {}
  }

  record Writer(List<InternalRow> rows) implements DataWriter<InternalRow> {
    public void write(InternalRow row) {
      rows.add(row.copy());
    }

    public WriterCommitMessage commit() {
      return new Rows(rows);
    }

    public void abort() {}

    public void close() {}
  }

  record Commit(Log log, String operation, String note, boolean overwrite)
      implements SupportsTruncate, BatchWrite {
    public WriteBuilder truncate() {
      return new Commit(log, operation, note, true);
    }

    public Write build() {
      return new Write() {
        public BatchWrite toBatch() {
          return Commit.this;
        }
      };
    }

    public DataWriterFactory createBatchWriterFactory(PhysicalWriteInfo info) {
      return (partition, task) -> new Writer(new ArrayList<>());
    }

    public void commit(WriterCommitMessage[] written) {
      var rows = new ArrayList<InternalRow>(overwrite ? List.of() : log.latest().rows());
      for (var part : written) rows.addAll(((Rows) part).rows());
      log.commit(log.latest().definition(), rows, operation, note);
    }

    public void abort(WriterCommitMessage[] written) {}
  }
}
